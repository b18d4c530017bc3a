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

std::vector<std::string> warnings_about_spinners(const Report& report, std::uint64_t interrupted_ns,
                                                 std::uint64_t period_ns) {
  // With fewer, the timers may have missed the spinning by chance.
  constexpr std::uint64_t least_periods = 50;
  if (report.locks.empty()) return {};
  const LockBlame& worst = report.locks.front();
  if (worst.lock.id.kind != LockKind::spinlock || worst.wait_ns < least_periods * period_ns ||
      interrupted_ns >= worst.wait_ns / 2)
    return {};
  return {
      formatted("tasks spin for {} with interrupts off, where the first in line cannot be seen; "
                "they may have waited longer than is shown",
                worst.lock.label())};
}

}  // namespace lockfilter::stalls
