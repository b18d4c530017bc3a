#include "stalls/sample/last_snapshot.hpp"

#include <set>

#include "filter/attach/old_waits.hpp"
#include "stalls/snapshot/builder.hpp"

namespace lockfilter::blame {

bool has_stuck_wait(std::span<const lf_wait_total> unfinished) {
  return std::ranges::any_of(unfinished,
                             [](const lf_wait_total& wait) { return wait.longest >= waits::stuck_after_ns; });
}

bool has_stuck_sleep(std::span<const lf_open_time> open, const waits::Sleeps& sleeps, LiveKernel& kernel) {
  const auto cause_of = [&](const waits::Stack& stack) {
    return explain(waits::State::sleeping, stack, kernel).cause;
  };
  waits::Stacks stacks(kernel);
  const auto is_stuck = [&](const lf_open_time& task) {
    return task.sleep.length >= waits::stuck_after_ns &&
           (lf_is_blocked(task.kernel_state) ||
            cause_of(stacks.intern(task.sleep.stack)) == waits::Cause::fuse);
  };
  // A throttled writer may be between two of its short sleeps as the run ends.
  return std::ranges::any_of(open, is_stuck) || std::ranges::any_of(sleeps, [&](const auto& sleep) {
           return cause_of(sleep.first) == waits::Cause::dirty_throttle;
         });
}

std::shared_ptr<const waits::Look> take_look(const LiveMachine& machine,
                                             const session::FollowedTarget& target, LiveKernel& kernel,
                                             HelperThread& loader) {
  const auto viewer = loader.try_call([target] {
    auto loaded = std::make_shared<why::Viewer>(target);
    loaded->load();
    return loaded;
  });
  if (!viewer) throw Error(ErrorKind::failure, "loading BPF waits for a lock");
  (*viewer)->use(wait_functions_of(machine));
  why::Scene scene(machine, **viewer, kernel, kernel.object_names(), why::Patience::for_repeats);
  return std::make_shared<const waits::Look>(look_at(scene));
}

void add_stuck_tasks(waits::Report& findings, const waits::Look& look,
                     std::span<const lf_wait_total> counted) {
  std::set<std::pair<std::uint32_t, std::uint64_t>> tasks;
  for (const lf_wait_total& wait : counted) tasks.emplace(wait.waiter.tid, wait.waiter.started);
  const auto rest = std::make_shared<waits::Look>(look);
  for (waits::Look::Entry& entry : rest->entries)
    entry.is_victim &= !tasks.contains(entry.link.task.identity());
  findings.stuck = find_stuck(rest);

  // Only the part of each wait that fell in the run.
  for (waits::Stuck& root : findings.stuck) {
    root.chain.wait_ns = 0;
    for (const std::size_t victim : root.victims)
      root.chain.wait_ns += std::min(look.entries[victim].link.off_cpu_ns.value_or(0), findings.duration_ns);
  }
}

}  // namespace lockfilter::blame
