#include "filter/compile/requirements.hpp"

#include <algorithm>
#include <array>
#include <span>

#include "base/privilege.hpp"
#include "base/text.hpp"
#include "kallsyms/features.hpp"

namespace lockfilter {
namespace {

[[noreturn]] void refuse_lacking(std::string_view what) {
  throw Error(ErrorKind::unsupported, concat("this needs ", what, ", which this kernel lacks"),
              std::string(see_doctor));
}

/// BPF finds this CPU's run queue from the task, and other per-CPU variables from there.
std::int64_t offset_from_runqueue(const Plan& plan, std::optional<kallsyms::Types::Member> variable) {
  require_member(plan, "cfs_rq", "rq", "CONFIG_FAIR_GROUP_SCHED");
  const auto runqueues = plan.machine->kernel().types().find_per_cpu_variable("runqueues");
  if (!runqueues || !variable) refuse_lacking("BTF for per-CPU variables");
  return std::int64_t{variable->offset} - runqueues->offset;
}

void locate_hook_edges(Plan& plan) {
  const kallsyms::SymbolTable* symbols = plan.machine->kernel().try_symbols();
  if (!symbols) {
    plan.warn("without kernel addresses, a few samples at the edges of our own hooks count as RCU readers");
    return;
  }
  constexpr std::array<std::string_view, LF_MAX_HOOK_EDGES> names{
      "__bpf_prog_enter_recur", "__bpf_prog_exit_recur", "__bpf_prog_enter",   "__bpf_prog_exit",
      "__rcu_read_lock",        "__rcu_read_unlock",     "migrate_disable",    "migrate_enable",
      "preempt_count_add",      "preempt_count_sub",     "__x86_return_thunk", "srso_safe_ret"};
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (const auto* function = symbols->unique(names[i])) {
      plan.program.machine.hook_edges[i] = {function->address, function->size};
    }
  }
}

}  // namespace

void require_member(const Plan& plan, std::string_view type, std::string_view path, std::string_view option) {
  const kallsyms::Types* types = plan.machine->kernel().try_types();
  if (types && !types->member(type, path)) refuse_lacking(option);
}

void require_tracepoint(const Plan& plan, std::string_view name) {
  const kallsyms::Types* types = plan.machine->kernel().try_types();
  if (types && !types->find_tracepoint(name)) refuse_lacking(concat("the tracepoint ", name));
}

void require_contention_tracepoints(Plan& plan) {
  require_tracepoint(plan, "contention_begin");
  const kallsyms::Types* types = plan.machine->kernel().try_types();
  if (types && kallsyms::has_lockdep(*types))
    plan.warn("this kernel has lockdep, so each mutex_lock is reported as a short wait, contended or not");
}

std::optional<std::string> hook_obstacle(const Plan& plan, lf_class lock_class) {
  if (auto refusal = plan.machine->hook_refusal()) return refusal;
  const kallsyms::Types* types = plan.machine->kernel().try_types();
  for (const auto& function : kallsyms::lock_functions()) {
    if (types && function.lock_class == lock_class && function.essential &&
        !types->find_function(function.name)) {
      return concat("this kernel has inlined ", function.name);
    }
  }
  return std::nullopt;
}

void locate_preempt_count(Plan& plan) {
  const kallsyms::Types& types = plan.machine->kernel().types();
  auto count = types.find_per_cpu_variable("__preempt_count");
  // From 6.2 to 6.14 it is a member of pcpu_hot.
  if (const auto hot = types.find_per_cpu_variable("pcpu_hot"); hot && !count) {
    count = types.member(hot->type, "preempt_count");
    if (count) count->offset += hot->offset;
  }
  plan.program.machine.preempt_count_offset = offset_from_runqueue(plan, count);
  // Counted interrupt disabling put eight more bits below the hardirq count.
  const bool counts_disabling = types.find_per_cpu_variable("local_interrupt_disable_state").has_value();
  plan.program.machine.hardirq_shift = counts_disabling || types.size_of(count->type) == 8 ? 24 : 16;
}

void locate_cpu_offset(Plan& plan) {
  const auto variable = plan.machine->kernel().types().find_per_cpu_variable("this_cpu_off");
  plan.program.machine.cpu_offset_offset = offset_from_runqueue(plan, variable);
}

void finish_machine(Plan& plan) {
  lf_machine& machine = plan.program.machine;
  const bool reads_event =
      plan.program.needs_event_type != 0 || (plan.program.words & (LF_DATA_WORDS | LF_BIT(LF_PID_TID))) != 0;
  const kallsyms::Types* types = reads_event ? plan.machine->kernel().try_types() : nullptr;
  // dyn_size came with the change in 6.3 that made the kernel prepare samples before BPF runs.
  machine.prepares_samples = types && types->member("perf_sample_data", "dyn_size");

  const lf_watches& watches = plan.watches;
  const std::span named_spinlocks(watches.of_class[LF_SPIN].locks, watches.of_class[LF_SPIN].count);
  for (lf_lock& lock : plan.program.locks) {
    if (named_spinlocks.empty() || lock.relation == LF_WAITING || !LF_IS(LF_SPIN, lock.tracked)) continue;
    lock.spin_holder = 1 + (std::ranges::find(named_spinlocks, lock.address) - named_spinlocks.begin());
  }
  machine.has_function_hooks = (watches.classes & ~LF_MMAP_CLASSES) != 0;
  machine.has_tracepoint_hooks =
      (watches.classes & LF_MMAP_CLASSES) != 0 || watches.waits || watches.contended;
  const auto tests_rcu = [](const lf_lock& lock) { return lock.nesting == LF_RCU_NESTING; };
  if (std::ranges::none_of(plan.program.locks, tests_rcu)) return;
  if (machine.has_function_hooks) locate_hook_edges(plan);
  const kallsyms::Types* btf = plan.machine->kernel().try_types();
  machine.tracepoints_are_preemptible = btf && kallsyms::has_preemptible_tracepoints(*btf);
  if (machine.has_tracepoint_hooks && !machine.tracepoints_are_preemptible) locate_preempt_count(plan);
}

}  // namespace lockfilter
