#include "stalls/watch/scanner.hpp"

#include <unistd.h>

#include "filter/attach/user_memory.hpp"
#include "stalls/kinds/kinds.hpp"
#include "stalls/kinds/sqlite.hpp"
#include "stalls/model/user_context.hpp"

namespace lockfilter::stalls::watch {
namespace {

bool is_same_sleep(const lf_scanned_task& one, const lf_scanned_task& other) {
  return one.started == other.started && one.switches == other.switches;
}

}  // namespace

std::vector<lf_scanned_task> TaskScanner::update(std::span<const lf_scanned_task> tasks) {
  std::vector<lf_scanned_task> idle;
  const std::uint64_t now = kernel_reader_.now();
  const auto own_pid = static_cast<std::uint32_t>(::getpid());
  OldWaitSearch search(machine_.kernel().types(), machine_.memory(), machine_.functions());
  Waiters before = std::exchange(waiters_, {});
  // These may be between two attempts just now.
  for (auto& [tid, waiter] : before) {
    if (waiter.attempt && still_waits(waiter)) waiters_.emplace(tid, waiter);
  }

  for (const lf_scanned_task& task : tasks) {
    if (task.pid == own_pid || waiters_.contains(task.tid)) continue;
    auto known = before.extract(task.tid);
    if (known && !is_same_sleep(known.mapped().task, task)) known = {};
    if (known) known.mapped().task = task;
    if (known && !known.mapped().spin) {
      waiters_.insert(std::move(known));
      continue;
    }
    Waiter waiter = classify(task, now, search);
    if (waiter.kind == Waiter::Kind::idle) {
      idle.push_back(waiter.task);
    } else if (known && waiter.spin && known.mapped().spin->address == waiter.spin->address) {
      waiters_.insert(std::move(known));
    } else if (waiter.kind != Waiter::Kind::unknown) {
      waiters_.emplace(task.tid, std::move(waiter));
    }
  }
  return idle;
}

Waiter TaskScanner::classify(const lf_scanned_task& task, std::uint64_t now, OldWaitSearch& search) {
  Waiter waiter{task, now - std::min<std::uint64_t>(task.off_cpu_ns, now), now};
  if (task.is_on_cpu) {
    waiter.spin = spin_of(task);
    if (!waiter.spin) return {};
    waiter.spin->since = now;
    waiter.kind = Waiter::Kind::lock;
    return waiter;
  }

  const lf_task_view view = kernel_reader_.task_at(task.task);
  if (view.switches != task.switches) return {};
  const std::string call = report::operation_of(view.stack.activity, {}).name;
  if (view.is_stopped) {
    waiter.kind = Waiter::Kind::idle;
  } else if (call.ends_with("nanosleep") && !lf_is_blocked(view.kernel_state)) {
    classify_timer(view, waiter);
  } else {
    waiter.kind = kind_of_sleep(view, search);
    if (waiter.kind == Waiter::Kind::idle && view.runtime != LF_NO_RUNTIME && is_runtime_lock(view))
      waiter.kind = Waiter::Kind::runtime_lock;
  }
  if (waiter.kind == Waiter::Kind::idle || waiter.kind == Waiter::Kind::unknown) return waiter;
  const bool is_retried = waiter.kind == Waiter::Kind::runtime_lock && !call.starts_with("epoll_");
  waiter.attempt = is_retried ? retries_.retry_of(view) : retries_.attempt_of(view);
  return waiter.attempt || task.off_cpu_ns == 0 || task.off_cpu_ns >= least_ns_ ? waiter : Waiter{};
}

void TaskScanner::classify_timer(const lf_task_view& task, Waiter& waiter) {
  const lf_user_context context = kernel_reader_.user_context(task);
  if (snapshot::may_poll_database(machine_, task, context) && is_runtime_lock(task)) {
    waiter.kind = Waiter::Kind::runtime_lock;
  } else if (kernel_reader_.is_still_asleep(task)) {
    waiter.kind = Waiter::Kind::idle;
    waiter.task.idle_place = stack_pointer_in(context);
  }
}

Waiter::Kind TaskScanner::kind_of_sleep(const lf_task_view& task, OldWaitSearch& search) {
  using Kind = Waiter::Kind;
  lf_unreported_wait unreported = task.unreported;
  if (unreported.lock_class == LF_FUTEX_UNSURE) {
    if (!classify_futex(unreported, task.mm, machine_.user_memory()))
      has_missed_futex_ |= kernel_reader_.is_still_asleep(task);
    return unreported.lock_class == LF_NO_CLASS ||
                   (unreported.lock_class == LF_FUTEX_UNSURE && !is_lock(unreported, task))
               ? Kind::idle
               : Kind::lock;
  }
  if (unreported.lock_class != LF_NO_CLASS) return Kind::lock;

  const std::vector<__u64> words =
      snapshot::words_between(machine_.memory(), task.stack_start, task.stack_end);
  // The search goes by the unwinder's first frame for the few locks whose code is not among the scheduler's.
  const auto in_percpu_rwsem = std::ranges::find_if(words, [this](Address word) {
    const std::string_view function = machine_.functions().name_at(word);
    return function.starts_with("percpu_rwsem_wait") || function.starts_with("percpu_down_write");
  });
  if (search.find({task.task, task.switches, {in_percpu_rwsem, words.end()}, words})) return Kind::lock;
  // Many kernel threads are blocked while they idle.
  if ((task.stack.activity.flags & LF_IN_KERNEL_THREAD) != 0) return Kind::idle;
  const auto is_on_stack = [&](std::string_view function) {
    return snapshot::mentions(machine_.functions(), words, function);
  };
  const bool writes = task.channel.end != LF_NO_CHANNEL && task.channel.writes;
  return lf_is_blocked(task.kernel_state) || writes || std::ranges::any_of(fuse_waits, is_on_stack)
             ? Kind::other
             : Kind::idle;
}

bool TaskScanner::verdict_on_place(const lf_task_view& task, std::uint64_t question,
                                   const std::function<bool(std::uint32_t stack)>& decide) {
  const lf_user_context context = kernel_reader_.user_context(task);
  const std::vector<Address> top =
      machine_.user_memory().words(task.mm, stack_pointer_in(context), KnownPlaces::words);
  const std::uint64_t call = context.registers[arch::saved_registers[arch::program_counter]] ^ question << 32;
  if (const auto known = places_.find(call, top)) return *known;

  std::vector<Address> frames;
  const std::uint32_t stack = kernel_().unwind(context, &frames);
  const bool verdict = decide(stack);
  // Code that a runtime generates tells no wait, and keeps moving.
  const std::vector<std::string> names = kernel_().user_stack(stack);
  const std::size_t named =
      std::ranges::find_if(names, [](const std::string& name) { return name.starts_with("0x"); }) -
      names.begin();
  frames.resize(std::min({frames.size(), named, telling_user_frames + 1}));
  // The stack of one that has run since may have been another's.
  if (kernel_reader_.is_still_asleep(task)) places_.add(call, top, frames, verdict);
  return verdict;
}

bool TaskScanner::is_lock(const lf_unreported_wait& futex, const lf_task_view& task) {
  return verdict_on_place(task, futex.futex.value, [&](std::uint32_t /*stack*/) {
    const ObjectPtr object = snapshot::name_of(futex, task, kernel_reader_, kernel_()).object;
    return object && !object->is_idle;
  });
}

bool TaskScanner::is_runtime_lock(const lf_task_view& task) {
  return verdict_on_place(task, UINT32_MAX, [&](std::uint32_t stack) {
    const UserWait* wait = user_wait_of({.operation = report::operation_of(task.stack.activity, {}),
                                         .user_stack = kernel_().user_stack(stack)});
    // Programs also use a python::lock to wait for an event.
    return wait && (wait->meaning == UserWait::Meaning::polled_lock ||
                    (wait->meaning == UserWait::Meaning::lock && wait->lock_class != "python::lock"));
  });
}

std::optional<OldWait> TaskScanner::spin_of(const lf_scanned_task& task) const {
  // The timers find those that spin for an rwsem or a spinlock, and know when they began.
  std::optional<OldWait> spin =
      SpinnerSearch(machine_).find({task.task, task.switches, task.cpu, task.stack_end});
  return spin && (spin->flags & (LF_WAIT_MUTEX | LF_WAIT_RT)) != 0 ? spin : std::nullopt;
}

bool TaskScanner::still_waits(Waiter& waiter) const {
  if (waiter.attempt) return retries_.goes_on(*waiter.attempt);
  if (!waiter.spin)
    return kernel_reader_.has_not_run(waiter.task.task, waiter.task.started, waiter.task.switches);
  const std::optional<OldWait> spin = spin_of(waiter.task);
  return spin && spin->address == waiter.spin->address &&
         kernel_reader_.task_at(waiter.task.task).switches == waiter.task.switches;
}

}  // namespace lockfilter::stalls::watch
