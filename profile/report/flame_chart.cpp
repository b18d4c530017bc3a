#include "profile/report/flame_chart.hpp"

#include <algorithm>
#include <span>

#include "base/text.hpp"

namespace lockfilter::report {

void FlameChart::add(const TimedSample& sample) {
  const Row& row = sample.row;
  // Older releases of perf record --off-cpu put their sums at the end of all time.
  if (sample.time == 0 || sample.time > INT64_MAX) {
    ++untimed_;
    return;
  }
  const Trace::Track track{row.pid.value_or(-1), row.tid.value_or(-1)};
  Thread& thread = threads_[{track.pid, track.tid}];
  thread.comm = row.comm;
  if (sample.hold_start) {
    trace_.add_async_slice(track, formatted("{} holds {}", row.comm, row.lock), *sample.hold_start,
                           *sample.hold_start + row.weight);
  } else if (sample.is_time) {
    add_interval(track, thread, sample);
  } else {
    trace_.add_slice(track, sample.event, "event", sample.time, sample.time);
  }
}

void FlameChart::add_interval(Trace::Track track, Thread& thread, const TimedSample& sample) {
  const Row& row = sample.row;
  if (sample.time <= thread.end) return;
  // Timers are a little late, which is no gap.
  constexpr std::uint64_t widest_jitter_ns = 100'000;
  const std::uint64_t start = sample.time - std::min(row.weight, sample.time);
  const bool goes_on = !thread.open.empty() && start <= thread.end + widest_jitter_ns;
  const std::uint64_t begin = goes_on ? thread.end : start;

  std::vector<Slice> slices;
  if (!row.lock.empty()) slices.push_back({std::string(row.lock), "lock", begin});
  slices.push_back({std::string(row.state ? name_of(*row.state) : "off the CPU"), "state", begin});
  for (auto frame = row.stack->rbegin(); frame != row.stack->rend(); ++frame)
    slices.push_back({(*frame)->label(), (*frame)->in_kernel ? "kernel" : "user", begin});

  const auto first_new = std::ranges::mismatch(slices, thread.open, {}, &Slice::name, &Slice::name).in1;
  const std::size_t shared = goes_on ? first_new - slices.begin() : 0;
  close_below(shared, track, thread);
  thread.open.insert(thread.open.end(), slices.begin() + shared, slices.end());
  thread.end = sample.time;
}

// Of slices that are as long as each other, readers take the first for the outer one. So callers come first,
// and one that is closed later is longer.
void FlameChart::close_below(std::size_t depth, Trace::Track track, Thread& thread) {
  for (const Slice& slice : std::span(thread.open).subspan(depth))
    trace_.add_slice(track, slice.name, slice.category, slice.begin, thread.end);
  thread.open.resize(depth);
}

std::string FlameChart::finish(Profile& profile) && {
  for (auto& [ids, thread] : threads_) {
    const Trace::Track track{ids.first, ids.second};
    close_below(0, track, thread);
    trace_.name_thread(track, thread.comm);
    if (track.pid == track.tid) trace_.name_process(track.pid, thread.comm);
  }
  if (untimed_ > 0) profile.warnings.push_back(formatted("left out {} samples that have no time", untimed_));
  return trace_.json(profile.filter, profile.warnings);
}

}  // namespace lockfilter::report
