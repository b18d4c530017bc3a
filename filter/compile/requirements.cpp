#include "filter/compile/requirements.hpp"

#include <algorithm>
#include <array>
#include <span>

#include "arch/kernel.hpp"
#include "base/errors.hpp"
#include "base/privilege.hpp"

namespace lockfilter {
namespace {

using kallsyms::Feature;

[[noreturn]] void refuse_lacking(std::string_view what) {
  throw unsupported_error(formatted("this needs {}, which this kernel lacks", what), std::string(see_doctor));
}

/// BPF finds this CPU's run queue from the task, and other per-CPU variables from there.
std::int64_t offset_from_runqueue(const Tracking& tracking, std::optional<kallsyms::Types::Member> variable) {
  require(tracking, Feature::group_scheduling);
  const auto runqueues = tracking.machine->kernel().types().find_per_cpu_variable("runqueues");
  if (!runqueues || !variable) refuse_lacking("BTF for per-CPU variables");
  return std::int64_t{variable->offset} - runqueues->offset;
}

void locate_hook_edges(Plan& plan) {
  const kallsyms::SymbolTable* symbols = plan.machine->kernel().try_symbols();
  if (!symbols) {
    plan.facts.hook_edges[0] = {0, UINT64_MAX};
    plan.warn(
        "without kernel addresses, an RCU read section cannot be told from the edge of our own hooks, so it "
        "is undecided unless it is nested");
    return;
  }
  constexpr std::array<std::string_view, LF_MAX_HOOK_EDGES> names{
      "__bpf_prog_enter_recur", "__bpf_prog_exit_recur", "__bpf_prog_enter",     "__bpf_prog_exit",
      "__rcu_read_lock",        "__rcu_read_unlock",     "migrate_disable",      "migrate_enable",
      "preempt_count_add",      "preempt_count_sub",     arch::return_thunks[0], arch::return_thunks[1]};
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (const auto* function = symbols->unique(names[i])) {
      plan.facts.hook_edges[i] = {function->address, function->size};
    }
  }
}

}  // namespace

void require(const Tracking& tracking, Feature feature) {
  const kallsyms::Types* types = tracking.machine->kernel().try_types();
  if (types && !has(*types, feature)) refuse_lacking(facts_of(feature).name);
}

lf_spin_code spin_code_in(const kallsyms::SymbolTable& symbols) {
  lf_spin_code code{};
  for (const kallsyms::Symbol& symbol : symbols.all()) {
    // A kernel with no paravirtual spinlocks has only this one.
    const std::string_view name =
        symbol.name == "queued_spin_lock_slowpath" ? spin_functions[LF_SPIN_LOCK_SLOWPATH] : symbol.name;
    const auto* known = std::ranges::find(spin_functions, name);
    if (known != spin_functions.end())
      code.functions[known - spin_functions.begin()] = {symbol.address, symbol.size};
    if (name == "_raw_spin_unlock_irq") code.unlock_irq = {symbol.address, symbol.size};
    if (name == "_raw_spin_unlock_irqrestore") code.unlock_irqrestore = {symbol.address, symbol.size};
  }
  return code;
}

void warn_of_unqueued_spinlocks(Tracking& tracking, unsigned classes, const std::string& subject) {
  if (LF_IS(LF_SPIN, classes) && !tracking.machine->queues_spinlock_waiters())
    tracking.warn(subject + " misses all spinlock waiters in a guest without paravirtual spinlocks");
}

std::optional<std::string> hook_obstacle(const Tracking& tracking, lf_class lock_class) {
  if (auto refusal = tracking.machine->hook_refusal()) return refusal;
  const kallsyms::Types* types = tracking.machine->kernel().try_types();
  for (const auto& function : kallsyms::lock_functions()) {
    if (types && function.lock_class == lock_class && function.essential &&
        !types->find_function(function.name)) {
      return formatted("this kernel has inlined {}", function.name);
    }
  }
  return std::nullopt;
}

void locate_preempt_count(Tracking& tracking) {
  const kallsyms::Types& types = tracking.machine->kernel().types();
  // Counted interrupt disabling put eight more bits below the hardirq count.
  const bool counts_disabling = types.find_per_cpu_variable("local_interrupt_disable_state").has_value();
  tracking.facts.hardirq_shift = counts_disabling ? 24 : 16;
  if (arch::preempt_count.empty()) return;  // It is in the task.
  auto count = types.find_per_cpu_variable(arch::preempt_count);
  if (const auto hot = types.find_per_cpu_variable(arch::hot_variables); hot && !count) {
    count = types.member(hot->type, "preempt_count");
    if (count) count->offset += hot->offset;
  }
  tracking.facts.preempt_count_offset = offset_from_runqueue(tracking, count);
  if (types.size_of(count->type) == 8) tracking.facts.hardirq_shift = 24;
}

void locate_cpu_offset(Tracking& tracking) {
  const kallsyms::KernelView& kernel = tracking.machine->kernel();
  if (!arch::per_cpu_offset.empty()) {
    tracking.facts.cpu_offset_offset =
        offset_from_runqueue(tracking, kernel.types().find_per_cpu_variable(arch::per_cpu_offset));
    return;
  }
  require(tracking, Feature::group_scheduling);
  const kallsyms::Symbol* runqueues = kernel.symbols().unique("runqueues");
  if (runqueues == nullptr) {
    throw unsupported_error("the readers of a percpu-rwsem cannot be found without the kernel's variables",
                            "give this kernel's System.map or vmlinux with --system-map");
  }
  tracking.facts.cpu_offset_offset = static_cast<std::int64_t>(0 - runqueues->address);
}

void locate_grace_periods(Tracking& tracking) {
  const kallsyms::KernelView& kernel = tracking.machine->kernel();
  lf_grace_periods& found = tracking.watches.grace_periods;
  // Since 6.10 the first may jump to the second, and so leave no frame.
  constexpr std::array<std::string_view, LF_GRACE_PERIOD_FUNCTIONS> names{
      "synchronize_rcu", "synchronize_rcu_normal", "synchronize_rcu_expedited", "rcu_barrier"};
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (const auto* function = kernel.symbols().unique(names[i]))
      found.functions[i] = {function->address, function->size};
  }
  found.rcu_data_offset = offset_from_runqueue(tracking, kernel.types().find_per_cpu_variable("rcu_data"));
}

void finish_machine(Plan& plan) {
  lf_machine& machine = plan.facts;
  const bool reads_event =
      plan.program.needs_event_type != 0 || (plan.program.words & (LF_DATA_WORDS | LF_BIT(LF_PID_TID))) != 0;
  const kallsyms::Types* types = reads_event ? plan.machine->kernel().try_types() : nullptr;
  machine.prepares_samples = types && has(*types, Feature::prepared_samples);

  const lf_watches& watches = plan.watches;
  const std::span named_spinlocks(watches.of_class[LF_SPIN].locks,
                                  plan.keeps_spinlocks_in_rows() ? 0 : watches.of_class[LF_SPIN].count);
  for (lf_lock& lock : plan.program.locks) {
    if (named_spinlocks.empty() || lock.relation == LF_WAITING || !LF_IS(LF_SPIN, lock.tracked)) continue;
    lock.spin_holder = 1 + (std::ranges::find(named_spinlocks, lock.where.address) - named_spinlocks.begin());
  }
  machine.has_function_hooks = (watches.classes & ~LF_MMAP_CLASSES) != 0;
  machine.has_tracepoint_hooks = (watches.classes & LF_MMAP_CLASSES) != 0 || plan.keeps_waits();
  const auto tests_rcu = [](const lf_lock& lock) { return lock.nesting == LF_RCU_NESTING; };
  if (std::ranges::none_of(plan.program.locks, tests_rcu)) return;
  if (machine.has_function_hooks) locate_hook_edges(plan);
  const kallsyms::Types* btf = plan.machine->kernel().try_types();
  machine.tracepoints_are_preemptible = btf && has(*btf, Feature::preemptible_tracepoints);
  if (machine.has_tracepoint_hooks && !machine.tracepoints_are_preemptible) locate_preempt_count(plan);
}

}  // namespace lockfilter
