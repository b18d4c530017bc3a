#include "kernel/checks.hpp"

#include "arch/kernel.hpp"
#include "base/errors.hpp"
#include "base/perf_event_open.hpp"
#include "base/privilege.hpp"
#include "base/text.hpp"
#include "filter/attach/user_memory.hpp"
#include "filter/compile/internals.hpp"
#include "kallsyms/features.hpp"

namespace lockfilter::kernel {
namespace {

using kallsyms::Feature;

struct Trial {
  std::string name, gives;
  std::function<void()> attempt;
};

void open_own_event(std::uint32_t type, const std::string& what, const std::string& if_absent) {
  if (perf_event_open({.type = type, .sample_period = 1'000'000, .disabled = 1}, 0, -1)) return;
  if (errno == EACCES || errno == EPERM || errno == EMFILE)
    throw event_error(errno, "cannot open perf events");
  throw unsupported_error("this machine has no " + what, if_absent);
}

std::vector<Trial> all_trials(const Kernel& kernel, std::span<const Reader* const> readers) {
  const LiveMachine& machine = LiveMachine::from(*Internals::machine(kernel));
  const auto compiles = [&kernel](const char* filter) {
    return [&kernel, filter] { compile(filter, kernel); };
  };
  const auto lists_variables = [&machine] {
    if (machine.kernel().symbols().lists_variables()) return;
    throw unsupported_error("this kernel lacks CONFIG_KALLSYMS_ALL, so only well-known locks have names",
                            "give its System.map or vmlinux with --system-map");
  };
  const auto allows_hooks = [&machine] {
    machine.memory();
    if (const auto refusal = machine.hook_refusal()) {
      throw unsupported_error(*refusal, "use a kernel whose policy allows them; the rest works without");
    }
  };
  const auto has_members = [&machine, readers] {
    if (const std::vector<std::string> lacks = warnings_about(readers, machine); !lacks.empty())
      throw unsupported_error(join(lacks, ". "), "the other kinds of wait are still followed");
  };
  const auto reads_user_memory = [&machine] {
    if (!machine.user_memory().can_read())
      throw unsupported_error("this kernel does not let BPF read processes' pages", std::string(see_doctor));
  };
  const kallsyms::Types* types = machine.kernel().try_types();
  const bool has_spinlock_functions =
      !types || types->find_function("_raw_spin_lock_irqsave") || types->is_realtime();
  // For what BTF tells. Where `filter` needs it, that has to compile too.
  const auto feature = [&](std::string name, Feature wanted, const char* filter = nullptr) {
    const kallsyms::FeatureFacts& facts = facts_of(wanted);
    return Trial{std::move(name), std::string(facts.gives), [&, filter] {
                   if (!facts.probe(machine.kernel().types()))
                     throw unsupported_error(formatted("this kernel lacks {}", facts.name),
                                             formatted("it takes {}; the rest works without", facts.remedy));
                   if (filter != nullptr) compile(filter, kernel);
                 }};
  };
  return {
      {"filters", "fields, mmap_lock:W, current->... paths",
       [&kernel] { Filter(compile("lock_held(mmap_lock):W", kernel)); }},
      {"perf events", "record and blame",
       [] { open_own_event(PERF_TYPE_SOFTWARE, "perf events", "it needs CONFIG_PERF_EVENTS"); }},
      {"PMU",
       arch::pmu_interrupt_is_nmi ? "samples where interrupts are off"
                                  : "hardware events, but no samples where interrupts are off",
       [] {
         open_own_event(PERF_TYPE_HARDWARE, "hardware counters", "cpu-clock does for all but such spinlocks");
       }},
      {"addresses", "locks by name", [&machine] { machine.kernel().symbols(); }},
      {"variables", "a name for every static lock", lists_variables},
      {"call sites", "the kind of any static lock", [&machine] { machine.kernel().scanner(); }},
      {"context", "context == ...", compiles("context == task")},
      {"RCU readers", "rcu:R, rcu-trace", compiles("lock_held(rcu):R || lock_held(rcu-trace)")},
      {"cgroups", "cgroup == ...", compiles("cgroup == /")},
      feature("contention", Feature::contention_tracepoints, "lock_waiting(any)"),
      feature("releases", Feature::contended_release),
      feature("mmap_lock readers", Feature::mmap_lock_tracepoints, "lock_held(mmap_lock@any)"),
      {"function hooks",
       has_spinlock_functions ? "readers, spinlocks, semaphores, srcu, kinds"
                              : "readers, semaphores, srcu, kinds; spinlocks are inlined",
       allows_hooks},
      {"slab caches", "&dentry", compiles("lock_held(&dentry)")},
      {"struct members", "following each kind of wait to its holder", has_members},
      {"user memory", "the owners of mutexes that are already waited for", reads_user_memory},
      feature("group scheduling", Feature::group_scheduling),
  };
}

}  // namespace

std::vector<Check> check_machine(const Kernel& kernel, std::span<const Reader* const> readers) {
  std::vector<Check> checks;
  for (const Trial& trial : all_trials(kernel, readers)) {
    Check& check = checks.emplace_back(Check{trial.name, trial.gives});
    try {
      trial.attempt();
    } catch (const Error& error) {
      check.failure.emplace(
          error.kind(), error.what(),
          error.hint() == see_doctor ? "use a kernel that has it; the rest works without" : error.hint());
    }
  }
  return checks;
}

}  // namespace lockfilter::kernel
