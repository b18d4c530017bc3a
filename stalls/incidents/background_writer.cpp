#include "stalls/incidents/background_writer.hpp"

#include <algorithm>
#include <utility>

namespace lockfilter::stalls::incidents {

void BackgroundWriter::post(std::string name, std::string text, std::uint64_t weight) {
  const auto earlier = std::ranges::find(waiting_, name, &QueueEntry::name);
  QueueEntry& entry = earlier != waiting_.end() ? *earlier : waiting_.emplace_back();
  entry = {std::move(name), std::move(text), weight};
  drop_lightest();
}

void BackgroundWriter::drop_lightest() {
  std::size_t bytes = 0;
  for (const QueueEntry& entry : waiting_) bytes += entry.text.size();
  for (; bytes > max_bytes_ && waiting_.size() > 2; ++dropped_) {
    const auto lightest =
        std::ranges::min_element(waiting_.begin() + 1, waiting_.end() - 1, {}, &QueueEntry::weight);
    bytes -= lightest->text.size();
    waiting_.erase(lightest);
  }
}

void BackgroundWriter::start_writing() {
  in_hand_ = waiting_.size();
  started_ = Clock::now();
  writing_ = helper_.start([write = write_, entries = std::exchange(waiting_, {})]() mutable {
    try {
      for (; !entries.empty(); entries.pop_front()) write(entries.front().name, entries.front().text);
      return Result{};
    } catch (const std::exception& error) {
      return Result{std::move(entries), error.what()};
    }
  });
}

void BackgroundWriter::take_result() {
  Result result = writing_.get();
  in_hand_ = 0;
  trouble_ = std::move(result.failure);
  failures_ += trouble_.empty() ? 0 : 1;
  for (QueueEntry& later : std::exchange(waiting_, std::move(result.unwritten)))
    post(std::move(later.name), std::move(later.text), later.weight);
}

std::optional<std::string> BackgroundWriter::tend() {
  constexpr std::chrono::seconds between_tries{1}, until_stuck{10};
  if (writing_.valid() && is_ready(writing_)) take_result();
  const auto since = Clock::now() - started_;
  if (writing_.valid() && since >= until_stuck) trouble_ = "its file system does not answer";
  if (!writing_.valid() && !waiting_.empty() && (trouble_.empty() || since >= between_tries)) start_writing();
  if (trouble_ == told_trouble_) return std::nullopt;
  told_trouble_ = trouble_;
  return trouble_.empty() ? std::nullopt : std::optional(trouble_);
}

void BackgroundWriter::flush() {
  if (writing_.valid() && !helper_.await(writing_)) return;
  if (writing_.valid()) take_result();
  if (waiting_.empty()) return;
  start_writing();
  if (helper_.await(writing_)) take_result();
}

}  // namespace lockfilter::stalls::incidents
