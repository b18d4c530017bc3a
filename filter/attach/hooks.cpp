#include "filter/attach/hooks.hpp"

#include <bpf/bpf.h>

#include <algorithm>

#include "base/system_error.hpp"
#include "filter/attach/old_waits.hpp"
#include "filter/attach/tracker.hpp"
// The skeleton uses the types of the headers above.
#include <hooks.skel.h>

namespace lockfilter {
namespace {

enum class Copies { one, two_if_preemptible, two };

struct Hook {
  std::string program;  ///< Without the number of the copy, if it can have two.
  std::string point;
  bool starts_holds = false;
  Copies copies = Copies::two_if_preemptible;
  bool is_numbered = true;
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
std::vector<Hook> select_hooks(const Tracking& tracking) {
  const lf_watches& watches = tracking.watches;
  const kallsyms::Types* types = tracking.machine->kernel().try_types();
  std::vector<Hook> hooks;
  const auto add_single = [&](const char* program, const char* point, bool starts_holds) {
    hooks.push_back({program, point, starts_holds, Copies::one, false});
  };
  if (Hooks::need_task_rows(tracking)) add_single("lf_task_freed", "sched_process_free", false);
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
  if (Hooks::keep_waits(tracking)) {
    add_single("lf_task_exits", "sched_process_exit", false);
    add_single("lf_wait_ends", "contention_end", false);
    add_single("lf_wait_begins", "contention_begin", true);
    if (watches.unreported_classes != 0) add_single("lf_wait_switch", "sched_switch", true);
  }
  std::ranges::stable_sort(hooks, {}, &Hook::starts_holds);
  return hooks;
}

}  // namespace

bool Hooks::needed_by(const Tracking& tracking) {
  return tracking.watches.classes != 0 || keep_waits(tracking);
}

bool Hooks::need_task_rows(const Tracking& tracking) {
  return (tracking.watches.classes & ~LF_CPU_CLASSES) != 0;
}

bool Hooks::keep_waits(const Tracking& tracking) {
  return tracking.watches.waits || tracking.watches.contended;
}

std::vector<std::string> Hooks::attach_points(const Tracking& tracking) {
  std::vector<std::string> points;
  for (const Hook& hook : needed_by(tracking) ? select_hooks(tracking) : std::vector<Hook>{}) {
    if (std::ranges::count(points, hook.point) == 0) points.push_back(hook.point);
  }
  return points;
}

Hooks::Hooks(const Tracker& tracker) : skeleton_(open_skeleton<hooks_bpf>("the lock hooks")) {
  const Tracking& tracking = tracker.tracking();
  const std::vector<Hook> hooks = select_hooks(tracking);
  const bool has_two_copies = std::ranges::count(hooks, Copies::two_if_preemptible, &Hook::copies) > 0 &&
                              tracker.machine().is_preemptible();
  for (const Hook& hook : hooks) {
    auto& programs = copies_.emplace_back();
    const int count =
        hook.copies == Copies::two || (hook.copies == Copies::two_if_preemptible && has_two_copies) ? 2 : 1;
    for (int copy = 0; copy < count; ++copy) {
      const std::string name = hook.is_numbered ? concat(hook.program, "_", copy) : hook.program;
      programs.push_back(bpf_object__find_program_by_name(skeleton_->obj, name.c_str()));
      bpf_program__set_autoload(programs.back(), true);
    }
  }
  const bool follows_percpu = LF_IS(LF_PERCPU_READ, tracking.watches.classes);
  bpf_program__set_autoload(skeleton_->progs.lf_arm, true);
  bpf_program__set_autoload(skeleton_->progs.lf_percpu_start, follows_percpu);
  for (bpf_program* program : {skeleton_->progs.lf_find_sleepers, skeleton_->progs.lf_adopt_wait})
    bpf_program__set_autoload(program, keep_waits(tracking));
  if (keep_waits(tracking)) tracker.machine().start_reading_symbols();
  tracker.prepare(skeleton_->obj);
  lf_watches watches = tracking.watches;
  watches.has_two_copies = has_two_copies;
  set_constants(skeleton_->obj, LF_WATCHES_SECTION, watches);
  load_skeleton(*skeleton_, "the lock hooks");
  if (watches.unreported_classes != 0)
    skeleton_->bss->lf_wake_functions = wake_functions_of(tracker.machine());

  for (std::size_t i = 0; i < hooks.size(); ++i) {
    for (const bpf_program* program : copies_[i]) {
      if (links_.emplace_back(bpf_program__attach(program))) continue;
      const Error cause = errno_error("cannot hook ", hooks[i].point);
      throw Error(errno == EMFILE ? cause.kind() : ErrorKind::unsupported, cause.what(),
                  errno == EMFILE ? cause.hint() : "named mutexes and named rwsems' writers need no hooks");
    }
  }
  for (unsigned cpu = 0; follows_percpu && cpu < possible_cpus(); ++cpu) {
    run_by_hand(skeleton_->progs.lf_percpu_start, {},
                cpu);  // Fails for offline CPUs, whose first switch will do.
  }
  if (!run_by_hand(skeleton_->progs.lf_arm)) throw errno_error("cannot start the lock hooks");
  if (!keep_waits(tracking)) return;
  for (const OldWait& wait : find_old_waits(tracking, skeleton_->progs.lf_find_sleepers))
    adopt(wait, skeleton_->progs.lf_adopt_wait);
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
