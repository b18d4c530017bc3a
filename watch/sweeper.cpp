#include "watch/sweeper.hpp"

#include <unistd.h>

#include "session/clock.hpp"
#include "why/scene.hpp"

namespace lockfilter::watch {

Sweeper::Sweeper(const LiveMachine& machine, const session::Target& target, std::uint64_t least_ns)
    : machine_(machine), target_(target, machine), viewer_(target_), tasks_(machine, target_, least_ns) {
  viewer_.load();
  viewer_.use(wake_functions_of(machine));
}

void Sweeper::sweep() {
  const std::vector<lf_swept_task> tasks = tasks_.sweep();
  const std::uint64_t now = session::monotonic_time();
  const auto own_pid = static_cast<std::uint32_t>(::getpid());
  OldWaitSearch search(machine_.kernel().types(), machine_.memory(), machine_.functions());
  const auto were_idle = std::exchange(idle_, {});
  Waiters before = std::exchange(waiters_, {});

  for (const lf_swept_task& task : tasks) {
    if (task.pid == own_pid || waiters_.contains(task.tid)) continue;
    const std::pair sleep(task.task, task.switches);
    auto known = before.extract(task.tid);
    if (known && known.mapped().task.switches == task.switches && !known.mapped().spin) {
      waiters_.insert(std::move(known));
      continue;
    }
    Waiter waiter = were_idle.contains(sleep) ? Waiter{} : judge(task, now, search);
    if (waiter.kind == Waiter::Kind::idle) {
      if (task.off_cpu_ns != 0) idle_.insert(sleep);
      continue;
    }
    if (known && known.mapped().spin && waiter.spin && known.mapped().spin->address == waiter.spin->address &&
        known.mapped().task.switches == task.switches) {
      waiters_.insert(std::move(known));
    } else {
      waiters_.emplace(task.tid, std::move(waiter));
    }
  }
}

Waiter Sweeper::judge(const lf_swept_task& task, std::uint64_t now, OldWaitSearch& search) {
  Waiter waiter{task, now - std::min<std::uint64_t>(task.off_cpu_ns, now), now};
  if (task.off_cpu_ns == 0) {
    waiter.spin = spin_of(task);
    if (!waiter.spin) return {};
    waiter.spin->since = now;
    waiter.kind = Waiter::Kind::lock;
    return waiter;
  }

  lf_task_view view = viewer_.task_at(task.task);
  if (view.switches != task.switches || view.is_stopped) return {};
  lf_unreported_wait& unreported = view.unreported;
  if (unreported.lock_class == LF_FUTEX_UNSURE) {
    HelperThread helper;
    judge_futex(unreported, task.tid, helper);
  }
  if (unreported.lock_class == LF_FUTEX_UNSURE) waiter.unsure_futex = unreported.address;
  if (idle_futexes_.contains(waiter.unsure_futex)) return {};

  const std::vector<__u64> words = why::words_between(machine_.memory(), view.stack_start, view.stack_end);
  // The search goes by the unwinder's first frame for the few locks whose code is not among the scheduler's.
  const auto in_percpu_rwsem = std::ranges::find_if(words, [this](Address word) {
    const std::string_view function = machine_.functions().find(word).value_or(kallsyms::Function{}).name;
    return function.starts_with("percpu_rwsem_wait") || function.starts_with("percpu_down_write");
  });
  if (unreported.lock_class != LF_NO_CLASS ||
      search.find({task.task, task.switches, {in_percpu_rwsem, words.end()}, words})) {
    waiter.kind = Waiter::Kind::lock;
  } else if (lf_is_blocked(view.kernel_state) && !task.is_kernel_thread) {  // Many of those idle so.
    waiter.kind = Waiter::Kind::other;
  }
  return waiter;
}

std::optional<OldWait> Sweeper::spin_of(const lf_swept_task& task) const {
  constexpr Address deepest_spin = 4096;
  const std::vector<__u64> words =
      why::words_between(machine_.memory(), task.stack_end - deepest_spin, task.stack_end);
  return OldWaitSearch(machine_.kernel().types(), machine_.memory(), machine_.functions())
      .find_spinning({task.task, task.switches, {}, words}, task.cpu);
}

bool Sweeper::still_waits(const Waiter& waiter) const {
  if (!waiter.spin) return viewer_.is_still_asleep({waiter.task.task, waiter.task.switches});
  const std::optional<OldWait> spin = spin_of(waiter.task);
  return spin && spin->address == waiter.spin->address &&
         viewer_.task_at(waiter.task.task).switches == waiter.task.switches;
}

void Sweeper::ignore_futex(Address key) {
  constexpr std::size_t most_idle_futexes = 10'000;
  if (idle_futexes_.size() >= most_idle_futexes) idle_futexes_.clear();
  idle_futexes_.insert(key);
  std::erase_if(waiters_, [key](const auto& entry) { return entry.second.unsure_futex == key; });
}

}  // namespace lockfilter::watch
