#include "stalls/sample/long_sleeps.hpp"

#include "kernel/clock.hpp"

namespace lockfilter::stalls::sample {

std::vector<ReportedSleep> LongSleeps::with_stacks(std::span<const lf_open_time> open) {
  // Each takes tens of microseconds. Those for a lock that BPF knows need none.
  constexpr std::size_t max_unwound = 2000;
  std::size_t unwound = 0;
  std::vector<ReportedSleep> sleeps;
  sleeps.reserve(open.size());
  for (const lf_open_time& task : open) {
    if (task.sleep.interval.returned == 0) continue;
    lf_off_cpu_interval& interval =
        sleeps.emplace_back(ReportedSleep{task.sleep, stack_pointer_in(task.context), true}).interval;
    if (!attributor_.is_for_lock(interval) && unwound++ < max_unwound)
      interval.stack.user_stack = stacks_.number_if_stayed(task.context, interval.switches);
  }
  return sleeps;
}

bool LongSleeps::look() {
  constexpr std::uint64_t long_ns = 30'000'000;
  const std::uint64_t now = kernel::monotonic_time();
  if (!pace_.is_due()) return false;
  // No sleep begins while none of the target's tasks leaves a CPU.
  const std::uint64_t on_cpu_ns = Times::of(probes_.times()).running_ns;
  if (std::exchange(on_cpu_ns_, on_cpu_ns) != on_cpu_ns) ran_until_ = now;
  const std::uint64_t after =
      std::exchange(listed_until_, std::max<std::uint64_t>(now - long_ns, probes_.control().started));
  std::vector<lf_open_time> open;
  pace_.run([&] {
    if (after <= ran_until_) open = probes_.sleeps_begun(after, listed_until_);
  });
  // Only these can be for a peer or a lock in another process, and the user stack tells which are.
  std::erase_if(open, [](const lf_open_time& task) {
    const std::string call = report::operation_of(task.sleep.interval.stack.activity, {}).name;
    return !task.sleep.is_target || (task.sleep.channel.end == LF_NO_CHANNEL && !call.starts_with("epoll_"));
  });
  bool wants_snapshot = attributor_.awaits_polled_lock(now - LF_LONGEST_PAUSE_NS);
  // A place that so many snapshots have missed is one where little time is spent.
  constexpr unsigned max_looks_for_doubts = 20;
  if (looks_for_doubts_ < max_looks_for_doubts && attributor_.has_doubtful_lock()) {
    ++looks_for_doubts_;
    wants_snapshot = true;
  }
  for (const ReportedSleep& sleep : with_stacks(open)) {
    const SleepKindPtr kind = attributor_.kind_of(sleep);
    wants_snapshot |= kind &&
                      (kind->idleness == Idleness::stalled || !probes_.options.target.threads.empty()) &&
                      kind->may_lead_out_of_process();
  }
  return wants_snapshot;
}

void LongSleeps::follow(const Snapshot& snapshot) {
  std::vector<std::uint32_t> processes;
  for (const Snapshot::Entry& entry : snapshot.entries) {
    for (const std::size_t next : entry.next) processes.push_back(snapshot.entries[next].kernel_pid);
  }
  probes_.follow_processes(processes);
}

}  // namespace lockfilter::stalls::sample
