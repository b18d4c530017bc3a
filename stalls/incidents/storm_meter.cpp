#include "stalls/incidents/storm_meter.hpp"

#include <algorithm>

namespace lockfilter::stalls {
namespace {

/// The hooks slow down a task that does little but wait. So after this long, a storm is measured for one
/// second in five.
constexpr std::uint64_t measured_whole_for = 10 * second_ns, rest = 4 * second_ns;
constexpr std::size_t max_remembered = 10'000;

/// A folio is mostly locked for I/O, and a grace period takes its time whatever any task does.
bool counts(const lf_wait_total& sum) {
  return sum.lock.lock_class != LF_FOLIO && sum.lock.lock_class != LF_GRACE_PERIOD;
}

}  // namespace

void StormMeter::suspect(std::uint32_t tid, std::uint64_t now) {
  const auto cleared = cleared_.find(tid);
  if (share_ == 0 || (cleared != cleared_.end() && now < cleared->second.until)) return;
  if (suspects_.size() < max_remembered) suspects_.insert(tid);
  if (is_measuring_ || now < rests_until_) return;
  is_measuring_ = true;
  measured_ns_ = 0;
}

bool StormMeter::wants_hooks(std::uint64_t now) const { return is_measuring_ && now >= rests_until_; }

std::vector<lf_wait_total> StormMeter::worth_explaining(std::vector<lf_wait_total> sums,
                                                        std::uint64_t length_ns) const {
  std::map<std::pair<std::uint32_t, std::uint64_t>, std::uint64_t> by_task;
  std::erase_if(sums, [](const lf_wait_total& sum) { return !counts(sum) || sum.waiter.tid == 0; });
  for (const lf_wait_total& sum : sums) by_task[{sum.waiter.tid, sum.waiter.started}] += sum.total;
  std::erase_if(sums, [&](const lf_wait_total& sum) {
    const std::pair task(sum.waiter.tid, sum.waiter.started);
    return share_ == 0 || (by_task[task] < share_ / 2 * length_ns && !windows_.contains(task));
  });
  return sums;
}

double StormMeter::share_of(const std::deque<Window>& windows, std::uint64_t end) {
  double waited_ns = 0;
  for (const Window& window : windows) {
    const std::uint64_t first = std::max(window.begin, end - std::min(end, span_ns));
    if (window.end > first)
      waited_ns += 1.0 * window.waited_ns * (window.end - first) / (window.end - window.begin);
  }
  return waited_ns / span_ns;
}

std::vector<ExplainedWait> StormMeter::add(std::vector<ExplainedWait> sums, std::uint64_t begin,
                                           std::uint64_t end) {
  if (end <= begin) return {};
  // In a storm, a window stands for the time since the one before, too.
  const bool fills_gap = storm_since_ != 0 && begin < measured_until_ + 2 * rest;
  const std::uint64_t first = fills_gap ? std::min(begin, measured_until_) : begin;
  const double scale = 1.0 * (end - first) / (end - begin);
  for (ExplainedWait& wait : sums) {
    std::deque<Window>& windows = windows_[wait.victim.identity()];
    if (windows.empty() || windows.back().end != end) windows.push_back({first, end});
    wait.began = first;
    wait.sum->count = static_cast<std::uint64_t>(wait.sum->count * scale);
    windows.back().waited_ns += wait.sum->waited_ns = static_cast<std::uint64_t>(wait.sum->waited_ns * scale);
    windows.back().untold.push_back(std::move(wait));
  }
  measured_ns_ += end - begin;
  measured_until_ = end;

  std::vector<ExplainedWait> told;
  bool has_storm = false, may_become_one = false;
  for (auto task = windows_.begin(); task != windows_.end();) {
    std::deque<Window>& windows = task->second;
    std::erase_if(windows, [&](const Window& window) { return window.end + span_ns <= end; });
    if (share_of(windows, end) >= share_) {
      has_storm = true;
      for (Window& window : windows)
        std::ranges::move(std::exchange(window.untold, {}), std::back_inserter(told));
    }
    may_become_one |=
        !windows.empty() && windows.back().end == end && windows.back().waited_ns >= share_ * (end - first);
    task = windows.empty() ? windows_.erase(task) : std::next(task);
  }

  if (has_storm) {
    if (storm_since_ == 0) storm_since_ = end;
    is_measuring_ = true;
    suspects_.clear();
    if (end >= storm_since_ + measured_whole_for && measured_ns_ >= second_ns) {
      rests_until_ = end + rest;
      measured_ns_ = 0;
    }
  } else if (may_become_one && (storm_since_ != 0 || measured_ns_ < 2 * span_ns)) {
    is_measuring_ = true;
  } else if (storm_since_ != 0 || measured_ns_ >= second_ns) {
    stop_measuring(end);
  }
  for (ExplainedWait& wait : told) wait.sum->next_by = std::max(end, rests_until_) + span_ns;
  return told;
}

void StormMeter::stop_measuring(std::uint64_t now) {
  constexpr std::uint64_t longest_trust = 30 * second_ns;
  if (is_measuring_) rests_until_ = now + second_ns / 2;
  is_measuring_ = false;
  storm_since_ = measured_ns_ = 0;
  std::erase_if(cleared_, [&](const auto& entry) { return now > entry.second.until + longest_trust; });
  for (const std::uint32_t tid : std::exchange(suspects_, {})) {
    if (cleared_.size() >= max_remembered) break;
    Cleared& cleared = cleared_[tid];
    cleared.for_ns = std::clamp(2 * cleared.for_ns, second_ns, longest_trust);
    cleared.until = now + cleared.for_ns;
  }
}

}  // namespace lockfilter::stalls
