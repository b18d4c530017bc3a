#include "profile/blame/tracking.hpp"

#include <bpf/libbpf.h>

#include <algorithm>

#include "base/text.hpp"
#include "filter/compile/internals.hpp"
#include "filter/compile/requirements.hpp"
#include "kallsyms/lock_classes.hpp"

namespace lockfilter::blame {
namespace {

void check_count(std::size_t count, std::size_t most, std::string_view what) {
  if (count > most) throw Error(ErrorKind::usage, concat("more than ", most, " ", what), "name fewer");
}

/// The predicate that makes the engine track a lock's holders, as far as this kernel allows.
std::string predicate_for(const std::string& lock, const Kernel& kernel, std::vector<std::string>& warnings) {
  const auto checked = [&](std::string predicate) {
    if (Internals::plan(compile(predicate, kernel))->predicates.size() != 1)
      throw Error(ErrorKind::usage, "that is not one lock", "repeat --lock for each");
    return predicate;
  };
  try {
    return checked(concat("lock_blocking(", lock, ")"));
  } catch (const Error& error) {
    const std::string cause = concat("--lock ", lock, ": ", error.what());
    if (error.kind() != ErrorKind::unsupported) throw Error(error.kind(), cause, error.hint());
    try {
      std::string writers = checked(concat("lock_blocking(", lock, "):W"));
      warnings.push_back(cause + "; its readers stay unknown");
      return writers;
    } catch (const Error&) {
      throw Error(error.kind(), cause, "without --lock, blame still measures the waiting");
    }
  }
}

unsigned classes_of(const Lock& lock, bool realtime) {
  if (!lock.kind) return ~0U;
  const auto [read, write] = kallsyms::classes_of(*lock.kind, realtime);
  return LF_BIT(read) | LF_BIT(write);
}

lf_blame_settings settings_for(const Options& options, const Plan& plan) {
  lf_blame_settings settings{.period = 1'000'000'000 / options.frequency};
  settings.over = options.over.count();
  settings.cpu_count = std::max(libbpf_num_possible_cpus(), 1);
  for (const pid_t pid : options.processes) settings.processes[settings.process_count++] = pid;
  for (const std::string& path : options.cgroups)
    settings.cgroups[settings.cgroup_count++] = plan.machine->cgroup_id(path);
  settings.selected_count = options.locks.size();
  for (std::size_t step = 0; step < options.locks.size(); ++step) {
    settings.selected[step] =
        classes_of(plan.locks[plan.predicates[step].lock.value_or(0)], plan.machine->kernel().is_realtime());
  }
  return settings;
}

}  // namespace

Tracking plan_tracking(const Options& options, const Kernel& kernel) {
  check_count(options.processes.size(), LF_MAX_BLAMED_PROCESSES, "processes");
  check_count(options.cgroups.size(), LF_MAX_CGROUPS, "cgroups");
  check_count(options.locks.size(), LF_MAX_SELECTED, "locks");

  std::vector<std::string> predicates, warnings;
  for (const std::string& lock : options.locks) predicates.push_back(predicate_for(lock, kernel, warnings));
  if (predicates.empty()) predicates.emplace_back("lock_held(mmap_lock@any):R");
  const auto plan = std::make_shared<Plan>(*Internals::plan(compile(join(predicates, " || "), kernel)));
  require_contention_tracepoints(*plan);
  for (const std::string& warning : warnings) plan->warn(warning);

  // Blame keeps its own set of contended locks, and cannot tell another CPU's percpu-rwsem readers.
  plan->watches.contended = 0;
  plan->watches.classes &= ~LF_BIT(LF_PERCPU_READ);
  const auto [address, level] = plan->machine->pid_namespace();
  plan->program.machine.pid_namespace = address;
  plan->program.machine.pid_level = level;
  return {Internals::program(plan), settings_for(options, *plan)};
}

}  // namespace lockfilter::blame
