#include "stalls/sample/last_snapshot.hpp"

#include <set>

#include "filter/attach/old_waits.hpp"
#include "stalls/snapshot/builder.hpp"

namespace lockfilter::stalls::sample {

bool has_stuck_wait(std::span<const lf_wait_total> unfinished) {
  return std::ranges::any_of(
      unfinished, [](const lf_wait_total& wait) { return wait.longest >= stalls::stuck_after_ns; });
}

bool has_stuck_sleep(std::span<const lf_open_time> open, const Sleeps& sleeps, LiveKernel& kernel) {
  const auto cause_of = [&](const Stack& stack) { return explain(State::sleeping, stack, kernel).cause; };
  Stacks stacks(kernel);
  const auto is_stuck = [&](const lf_open_time& task) {
    return task.sleep.length >= stalls::stuck_after_ns &&
           (lf_is_blocked(task.kernel_state) || cause_of(stacks.intern(task.sleep.stack)) == Cause::fuse);
  };
  // A throttled writer may be between two of its short sleeps as the run ends.
  return std::ranges::any_of(open, is_stuck) || std::ranges::any_of(sleeps, [&](const auto& sleep) {
           return cause_of(sleep.first) == Cause::dirty_throttle;
         });
}

std::shared_ptr<const Snapshot> take_last_snapshot(const LiveMachine& machine,
                                                   const kernel::FollowedTarget& target, LiveKernel& kernel,
                                                   HelperThread& loader) {
  const auto kernel_reader = loader.try_call([types = machine.kernel().types().without_caches(), target] {
    auto loaded = std::make_shared<snapshot::BpfReader>(types, target);
    loaded->load();
    return loaded;
  });
  if (!kernel_reader) throw Error(ErrorKind::failure, "loading BPF waits for a lock");
  (*kernel_reader)->use(wait_functions_of(machine));
  snapshot::TaskTable table(machine, **kernel_reader, kernel, kernel.object_names(),
                            snapshot::Delay::for_repeats);
  return std::make_shared<const Snapshot>(take_snapshot(table));
}

void add_stuck_tasks(Report& findings, const Snapshot& snapshot, std::span<const lf_wait_total> counted) {
  std::set<std::pair<std::uint32_t, std::uint64_t>> tasks;
  for (const lf_wait_total& wait : counted) tasks.emplace(wait.waiter.tid, wait.waiter.started);
  const auto rest = std::make_shared<Snapshot>(snapshot);
  for (Snapshot::Entry& entry : rest->entries) entry.is_victim &= !tasks.contains(entry.link.task.identity());
  findings.stuck = find_stuck(rest);

  // Only the part of each wait that fell in the run.
  for (Stuck& root : findings.stuck) {
    root.chain.wait_ns = 0;
    for (const std::size_t victim : root.victims)
      root.chain.wait_ns +=
          std::min(snapshot.entries[victim].link.off_cpu_ns.value_or(0), findings.duration_ns);
  }
}

}  // namespace lockfilter::stalls::sample
