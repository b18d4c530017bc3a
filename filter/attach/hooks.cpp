#include "filter/attach/hooks.hpp"

#include <bpf/bpf.h>

#include <algorithm>

#include "base/errors.hpp"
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

Copies copies_for(const kallsyms::LockFunction& function, const Tracking& tracking) {
  if (!LF_IS(function.lock_class, LF_CPU_CLASSES)) return Copies::two_if_preemptible;
  // These cannot be preempted. But an interrupt in a release hook skips it, and would leave a false hold
  // in the CPU's row.
  const bool uses_row = function.lock_class != LF_SPIN || tracking.keeps_spinlocks_in_rows();
  return uses_row && !function.acquires() && !LF_IS(function.lock_class, LF_COUNTED_CLASSES) ? Copies::two
                                                                                             : Copies::one;
}

/// Hooks that end holds come first, so that no hold is left behind as they are attached or removed.
std::vector<Hook> select_hooks(const Tracking& tracking, unsigned classes = ~0U) {
  const lf_watches& watches = tracking.watches;
  const kallsyms::Types* types = tracking.machine->kernel().try_types();
  std::vector<Hook> hooks;
  const auto add_single = [&](const char* program, const char* point, bool starts_holds) {
    hooks.push_back({program, point, starts_holds, Copies::one, false});
  };
  if (tracking.keeps_task_rows()) add_single("lf_task_freed", "sched_process_free", false);
  for (const auto& function : kallsyms::lock_functions()) {
    if (!function.has_hook() || !LF_IS(function.lock_class, watches.classes & classes)) continue;
    if (types && !types->find_function(function.name)) continue;
    const bool on_return =
        function.action == LF_ENTER && LF_IS(function.lock_class, watches.timed & ~LF_CALL_CLASSES);
    hooks.push_back({formatted("{}{}", function.hook, on_return ? "_returned" : ""),
                     std::string(function.name), function.acquires(), copies_for(function, tracking)});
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
  if (tracking.keeps_waits()) {
    add_single("lf_task_exits", "sched_process_exit", false);
    add_single("lf_wait_ends", "contention_end", false);
    add_single("lf_wait_begins", "contention_begin", true);
    if (watches.unreported_classes != 0) add_single("lf_wait_switch", "sched_switch", true);
  }
  std::ranges::stable_sort(hooks, {}, &Hook::starts_holds);
  return hooks;
}

/// A shortcut reads no clock, and cannot tell that another copy has done its work.
void allow_shortcuts(lf_watches& watches) {
  const unsigned barred = watches.timed | (watches.has_two_copies ? ~LF_CPU_CLASSES : 0);
  for (int lock_class = 0; lock_class < LF_CLASSES; ++lock_class) {
    auto& watched = watches.of_class[lock_class];
    if (LF_IS(lock_class, barred) || watched.count > 1) continue;
    watched.shortcut = watched.count == 0 ? Address{LF_FOR_ALL_LOCKS} : watched.locks[0];
    watched.shortcut_key = lf_key(lock_class, watched.locks[0]);
  }
}

}  // namespace

std::vector<std::string> Hooks::attach_points(const Tracking& tracking) {
  if (!tracking.needs_hooks()) return {};
  std::vector<std::string> points;
  for (const Hook& hook : select_hooks(tracking)) add_once(points, hook.point);
  return points;
}

Hooks::Hooks(const Tracker& tracker)
    : Hooks(tracker, open_skeleton<hooks_bpf>("the lock hooks", tracker.machine().kernel().try_types())) {}

Hooks::Hooks(const Tracker& tracker, unsigned classes) {
  const auto skeleton = std::make_shared<SkeletonPtr<hooks_bpf>>(
      open_skeleton<hooks_bpf>("the lock hooks", tracker.machine().kernel().try_types()));
  object_ = (*skeleton)->obj;
  skeleton_ = skeleton;
  load_ = [skeleton] { load_skeleton(*skeleton, "the lock hooks"); };
  choose_programs(tracker, classes);
}

void Hooks::load_and_attach() {
  load_();
  attach_programs();
}

bpf_program* Hooks::program(const std::string& name) const {
  return bpf_object__find_program_by_name(object_, name.c_str());
}

void Hooks::choose_programs(const Tracker& tracker, unsigned classes) {
  const Tracking& tracking = tracker.tracking();
  const std::vector<Hook> hooks = select_hooks(tracking, classes);
  const bool has_two_copies = std::ranges::count(hooks, Copies::two_if_preemptible, &Hook::copies) > 0 &&
                              tracker.machine().is_preemptible();
  for (const Hook& hook : hooks) {
    points_.push_back(hook.point);
    auto& programs = copies_.emplace_back();
    const int count =
        hook.copies == Copies::two || (hook.copies == Copies::two_if_preemptible && has_two_copies) ? 2 : 1;
    for (int copy = 0; copy < count; ++copy) {
      programs.push_back(program(hook.is_numbered ? formatted("{}_{}", hook.program, copy) : hook.program));
      bpf_program__set_autoload(programs.back(), true);
    }
  }
  bpf_program__set_autoload(program("lf_arm"), true);
  bpf_program__set_autoload(program("lf_percpu_start"), LF_IS(LF_PERCPU_READ, tracking.watches.classes));
  for (const char* name : {"lf_find_sleepers", "lf_adopt_wait"})
    bpf_program__set_autoload(program(name), tracking.keeps_waits());
  for (const char* name : {"lf_find_earlier_calls", "lf_kernel_thread_rests"})
    bpf_program__set_autoload(program(name), tracking.watches.notes_earlier_calls);
  if (tracking.keeps_waits()) tracker.machine().start_reading_symbols();
  tracker.prepare(object_);
  lf_watches watches = tracking.watches;
  watches.has_two_copies = has_two_copies;
  allow_shortcuts(watches);
  set_constants(object_, LF_WATCHES_SECTION, watches);
}

void Hooks::set_wait_functions(const Tracker& tracker, lf_wait_functions& functions) {
  if (tracker.tracking().watches.unreported_classes != 0) functions = wait_functions_of(tracker.machine());
}

void Hooks::attach_programs() {
  for (std::size_t i = 0; i < copies_.size(); ++i) {
    for (const bpf_program* copy : copies_[i]) {
      if (links_.emplace_back(bpf_program__attach(copy))) continue;
      const Error cause = errno_error("cannot hook {}", points_[i]);
      throw Error(errno == EMFILE ? cause.kind() : ErrorKind::unsupported, cause.what(),
                  errno == EMFILE ? cause.hint() : "named mutexes and named rwsems' writers need no hooks");
    }
  }
}

void Hooks::attach(const Tracker& tracker) {
  const Tracking& tracking = tracker.tracking();
  attach_programs();
  // This fails for an offline CPU, whose first switch will do.
  for (unsigned cpu = 0; LF_IS(LF_PERCPU_READ, tracking.watches.classes) && cpu < possible_cpus(); ++cpu)
    run_by_hand(program("lf_percpu_start"), {}, cpu);
  if (!run_by_hand(program("lf_arm"))) throw errno_error("cannot start the lock hooks");
  if (tracking.watches.notes_earlier_calls && !records_from<char>(program("lf_find_earlier_calls")).empty())
    links_.push_back(attach_hook(program("lf_kernel_thread_rests")));
  if (!tracking.keeps_waits()) return;
  for (const OldWait& wait : find_old_waits(tracking, program("lf_find_sleepers")))
    adopt(wait, program("lf_adopt_wait"));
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
