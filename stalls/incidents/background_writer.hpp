#pragma once

#include <deque>
#include <string>

#include "base/helper_thread.hpp"

namespace lockfilter::stalls::incidents {

/// Writes texts in the background, so that a destination which is full or stuck holds up nothing else. What
/// cannot be written is kept and tried again. Beyond `max_bytes`, the lightest is dropped, or of equals the
/// oldest, but never the first or the latest.
class BackgroundWriter {
 public:
  /// It must own all that it touches.
  using Write = std::function<void(const std::string& name, const std::string& text)>;

  BackgroundWriter(Write write, std::size_t max_bytes) : write_(std::move(write)), max_bytes_(max_bytes) {}

  /// It replaces a text of the same name that has yet to be written.
  void post(std::string name, std::string text, std::uint64_t weight = 0);
  /// Call it now and then. Returns what is wrong with the destination, if that is new.
  std::optional<std::string> tend();
  /// A last try, for as long as that makes progress.
  void flush();

  std::size_t unwritten() const { return waiting_.size() + in_hand_; }
  std::uint64_t dropped() const { return dropped_; }
  std::uint64_t failures() const { return failures_; }

 private:
  using Clock = std::chrono::steady_clock;
  struct QueueEntry {
    std::string name, text;
    std::uint64_t weight = 0;
  };
  struct Result {
    std::deque<QueueEntry> unwritten;
    std::string failure;
  };

  void start_writing();
  void take_result();
  void drop_lightest();

  Write write_;
  std::size_t max_bytes_;
  HelperThread helper_;
  std::deque<QueueEntry> waiting_;
  std::future<Result> writing_;
  std::size_t in_hand_ = 0;
  Clock::time_point started_;
  std::string trouble_, told_trouble_;
  std::uint64_t dropped_ = 0, failures_ = 0;
};

}  // namespace lockfilter::stalls::incidents
