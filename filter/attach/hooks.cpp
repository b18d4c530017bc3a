#include "filter/attach/hooks.hpp"

#include <bpf/bpf.h>

#include <algorithm>

#include "base/system_error.hpp"
#include "filter/attach/engine.hpp"
// The skeleton uses the types of state.h.
#include <hooks.skel.h>

namespace lockfilter {
namespace {

enum class Copies { one, two_if_preemptible, two };

struct Hook {
  std::string program;  ///< Without the number of the copy, if it has twins.
  std::string point;
  bool starts_holds = false;
  Copies copies = Copies::two_if_preemptible;
  bool has_twin = true;
};

Copies copies_for(const kallsyms::LockFunction& function, const lf_watches& watches) {
  if (!LF_IS(function.lock_class, LF_CPU_CLASSES)) return Copies::two_if_preemptible;
  // These cannot be preempted. But an interrupt in a release hook skips it, and would leave a false hold
  // in the CPU's row.
  const bool uses_row = function.lock_class != LF_SPIN || watches.of_class[LF_SPIN].count == 0;
  return uses_row && !function.acquires() && !LF_IS(function.lock_class, LF_COUNTED_CLASSES) ? Copies::two
                                                                                             : Copies::one;
}

/// Those that end holds come first, so that at neither edge can a hold outlive its lock.
std::vector<Hook> select_hooks(const Plan& plan) {
  const lf_watches& watches = plan.watches;
  const kallsyms::Types* types = plan.machine->kernel().try_types();
  std::vector<Hook> hooks;
  const auto add_single = [&](const char* program, const char* point, bool starts_holds) {
    hooks.push_back({program, point, starts_holds, Copies::one, false});
  };
  if (Hooks::need_task_rows(plan)) add_single("lf_task_freed", "sched_process_free", false);
  for (const auto& function : kallsyms::lock_functions()) {
    if (!function.has_hook() || !LF_IS(function.lock_class, watches.classes)) continue;
    if (types && !types->find_function(function.name)) continue;
    hooks.push_back({std::string(function.hook), std::string(function.name), function.acquires(),
                     copies_for(function, watches)});
  }
  if ((watches.classes & LF_MMAP_CLASSES) != 0) {
    hooks.push_back({"lf_mmap_released", "mmap_lock_released"});
    hooks.push_back({"lf_mmap_taken", "mmap_lock_acquire_returned", true});
  }
  if (LF_IS(LF_PERCPU_READ, watches.classes)) {
    add_single("lf_percpu_switch", "sched_switch", false);
    hooks.push_back({"lf_percpu_woke", "percpu_up_write"});
    hooks.push_back({"lf_percpu_waking", "percpu_up_write", true});
    hooks.push_back({"lf_percpu_woken", "__percpu_down_read", true});
  }
  if (watches.waits || watches.contended) {
    add_single("lf_wait_ends", "contention_end", false);
    add_single("lf_wait_begins", "contention_begin", true);
  }
  std::ranges::stable_sort(hooks, {}, &Hook::starts_holds);
  return hooks;
}

}  // namespace

bool Hooks::needed_by(const Plan& plan) { return plan.watches.classes != 0 || need_task_rows(plan); }

bool Hooks::need_task_rows(const Plan& plan) {
  return (plan.watches.classes & ~LF_CPU_CLASSES) != 0 || plan.watches.waits || plan.watches.contended;
}

std::vector<std::string> Hooks::attach_points(const Plan& plan) {
  std::vector<std::string> points;
  for (const Hook& hook : needed_by(plan) ? select_hooks(plan) : std::vector<Hook>{}) {
    if (std::ranges::count(points, hook.point) == 0) points.push_back(hook.point);
  }
  return points;
}

Hooks::Hooks(const Engine& engine) : skeleton_(open_skeleton<hooks_bpf>("the lock hooks")) {
  const Plan& plan = engine.plan();
  const std::vector<Hook> hooks = select_hooks(plan);
  const bool twinned = std::ranges::count(hooks, Copies::two_if_preemptible, &Hook::copies) > 0 &&
                       engine.machine().is_preemptible();
  for (const Hook& hook : hooks) {
    auto& programs = copies_.emplace_back();
    const int count =
        hook.copies == Copies::two || (hook.copies == Copies::two_if_preemptible && twinned) ? 2 : 1;
    for (int copy = 0; copy < count; ++copy) {
      const std::string name = hook.has_twin ? concat(hook.program, "_", copy) : hook.program;
      programs.push_back(bpf_object__find_program_by_name(skeleton_->obj, name.c_str()));
      bpf_program__set_autoload(programs.back(), true);
    }
  }
  const bool follows_percpu = LF_IS(LF_PERCPU_READ, plan.watches.classes);
  bpf_program__set_autoload(skeleton_->progs.lf_arm, true);
  bpf_program__set_autoload(skeleton_->progs.lf_percpu_start, follows_percpu);
  skeleton_->rodata->lf_watches = plan.watches;
  skeleton_->rodata->lf_watches.twinned = twinned;
  engine.prepare(skeleton_->obj);
  load_skeleton(*skeleton_, "the lock hooks");

  for (std::size_t i = 0; i < hooks.size(); ++i) {
    for (const bpf_program* program : copies_[i]) {
      if (links_.emplace_back(bpf_program__attach(program))) continue;
      const Error cause = errno_error("cannot hook ", hooks[i].point);
      throw Error(errno == EMFILE ? cause.kind() : ErrorKind::unsupported, cause.what(),
                  errno == EMFILE ? cause.hint() : "named mutexes and named rwsems' writers need no hooks");
    }
  }
  for (int cpu = 0; follows_percpu && cpu < libbpf_num_possible_cpus(); ++cpu) {
    run_by_hand(skeleton_->progs.lf_percpu_start, {},
                cpu);  // Fails for offline CPUs, whose first switch will do.
  }
  if (!run_by_hand(skeleton_->progs.lf_arm)) throw errno_error("cannot start the lock hooks");
}

Hooks::~Hooks() {
  while (!links_.empty()) links_.pop_back();
}

std::uint64_t Hooks::skipped_runs() const {
  std::uint64_t total = 0;
  for (const auto& programs : copies_) {
    total += std::min(recursion_misses(programs.front()), recursion_misses(programs.back()));
  }
  return total;
}

}  // namespace lockfilter
