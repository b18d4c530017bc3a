#include "stalls/output/loss_text.hpp"

#include "kernel/losses.hpp"
#include "profile/report/formats.hpp"

namespace lockfilter::stalls {

std::vector<std::string> warnings_about(const Losses& losses, std::string_view advice) {
  const std::string for_want_of_room = formatted("lost for want of room; {}", advice);
  std::vector<std::string> warnings = kernel::warnings_about(
      {{losses.untimed_waits, "wait was", "waits were",
        "left out, as too many tasks waited at once or an end went unseen"},
       {losses.unsampled_waits, "wait has", "waits have",
        "an unknown holder, as too many locks were waited for at once"},
       {losses.lost_samples, "sample or stack was", "samples or stacks were", for_want_of_room},
       {losses.missed_hooks, "wait or hold was", "waits or holds were",
        "missed, as a hook was skipped or found no room"},
       {losses.unclocked_switches, "context switch is", "context switches are",
        "not in the target's time, as it has too many threads"}});
  if (losses.lost_wait_ns > 0) {
    warnings.push_back(
        formatted("{} of waiting were {}", report::format_time(losses.lost_wait_ns), for_want_of_room));
  }
  return warnings;
}

std::vector<std::string> warnings_about_spinners(const Report& report, const lf_blame_control& control,
                                                 std::uint64_t period_ns) {
  // With fewer, the timers may have missed the spinning by chance.
  constexpr std::uint64_t least_periods = 50, least_part_of_run = 10;
  const LockBlame* worst = report.locks.empty() ? nullptr : &report.locks.front();
  const bool has_queue = worst && worst->lock.id.kind == LockKind::spinlock &&
                         worst->wait_ns >= least_periods * period_ns &&
                         control.interrupted_spin_ns < worst->wait_ns / 2;
  if (!has_queue && control.contended_irq_off_ns <
                        std::max(least_periods * period_ns, report.duration_ns / least_part_of_run))
    return {};
  return {
      formatted("tasks spin for {} with interrupts off, where the first in line cannot be seen; "
                "they may have waited longer than is shown",
                has_queue ? worst->lock.label() : "a spinlock")};
}

// A wait that tells no age, such as a spin or one of retries, counts only from the scan that finds it.
std::string warning_about_slow_scans(std::uint64_t between_looks_ns, std::uint64_t over_ns) {
  return formatted(
      "with this many threads, an idle one is looked at every {}, so only waits of over {} are sure to be "
      "seen",
      report::format_time(between_looks_ns), report::format_time(over_ns + between_looks_ns));
}

std::string warning_about_late_scan(std::uint64_t gap_ns) {
  return formatted("watch did not get to scan for {}, so a wait that ended in that time may be missing",
                   report::format_time(gap_ns));
}

}  // namespace lockfilter::stalls
