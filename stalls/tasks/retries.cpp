#include "stalls/tasks/retries.hpp"

#include <unistd.h>

#include "filter/attach/old_waits.hpp"
#include "filter/attach/user_memory.hpp"
#include "stalls/tasks/gil.hpp"
#include "stalls/tasks/task_table.hpp"

namespace lockfilter::stalls::snapshot {
namespace {

/// At most, with a pause after it.
constexpr std::uint64_t switches_of_a_try = 4;

std::uint64_t hash_of(const void* bytes, std::size_t size) {
  return std::hash<std::string_view>()({static_cast<const char*>(bytes), size});
}

std::uint64_t nanoseconds_in(const timespec& time) {
  return time.tv_sec * std::uint64_t{1'000'000'000} + time.tv_nsec;
}

/// Only its stack tells what a writer waits for. A lock is known without one.
bool lacks_stack(const lf_task_view& task, const Attempt& attempt) {
  return attempt.kind == Attempt::Kind::dirty_throttle && task.stack.depth == 0;
}

}  // namespace

bool is_retry_of(const Attempt& last, const Attempt& next) {
  if (next.subject != last.subject) return false;
  if (next.switches == last.switches || last.kind == Attempt::Kind::dirty_throttle || last.is_stale)
    return true;
  const std::uint64_t timeout = std::max(last.deadline, last.began + 1) - last.began;
  return next.seen >= last.deadline &&
         next.switches - last.switches <= switches_of_a_try * ((next.seen - last.began) / timeout + 1);
}

std::uint64_t Retries::deadline_of(const lf_futex_call& call, const lf_task_view& task,
                                   const Attempt& attempt) const {
  timespec timeout{}, wall{};
  machine_.user_memory()
      .read(task.mm, call.timeout, sizeof timeout)
      .copy(reinterpret_cast<char*>(&timeout), sizeof timeout);
  // In this order, being preempted between the two makes the deadline early, which splits no wait.
  const std::uint64_t now = kernel_reader_.now();
  ::clock_gettime(CLOCK_REALTIME, &wall);
  const std::uint32_t command = call.operation & LF_FUTEX_COMMAND;
  if (command == LF_FUTEX_WAIT) return nanoseconds_in(timeout) + attempt.began;
  const bool is_wall_time = command == LF_FUTEX_LOCK_PI || (call.operation & LF_FUTEX_CLOCK_REALTIME) != 0;
  return nanoseconds_in(timeout) + (is_wall_time ? now - nanoseconds_in(wall) : 0);
}

bool Retries::add_timed_lock(const lf_task_view& task, Attempt& attempt) const {
  lf_unreported_wait wait = task.unreported;
  if ((wait.traits & LF_HAS_TIMEOUT) == 0 || !classify_futex(wait, task.mm, machine_.user_memory()) ||
      wait.lock_class == LF_NO_CLASS)
    return false;
  attempt.deadline = deadline_of(wait.futex, task, attempt);
  attempt.subject += wait.address + wait.owner;
  return true;
}

/// A thread that has had the GIL has added to its switches, and one that has had a database has written.
bool Retries::add_place(const lf_task_view& task, Attempt& attempt) const {
  constexpr std::uint64_t shortest_poll_ns = 1'000'000;
  const lf_user_context context = kernel_reader_.user_context(task);
  const lf_futex_call call = futex_call_in(context);
  const bool is_futex = report::operation_of(task.stack.activity, {}).name == "futex";
  if (is_futex && call.timeout == 0) return false;
  const auto gil =
      is_futex && task.runtime == LF_PYTHON ? gil_awaited_in(context, machine_.user_memory()) : std::nullopt;
  attempt.deadline = is_futex ? deadline_of(call, task, attempt) : attempt.began + shortest_poll_ns;
  attempt.subject +=
      stack_pointer_in(context) + (gil ? gil->switches << 20 : 0) +
      StructReader{machine_.kernel().types(), machine_.memory()}.read(task.task, "task_struct", "ioac.syscw");
  return true;
}

/// A writer that gets from one call or fault to the next is slow, but not stuck.
std::uint64_t Retries::call_of(const lf_task_view& task) const {
  const StructReader structs{machine_.kernel().types(), machine_.memory()};
  const lf_user_context context = kernel_reader_.user_context(task);
  const bool is_in_call = (task.stack.activity.flags & LF_IN_SYSCALL) != 0;
  return hash_of(context.registers, sizeof context.registers) +
         structs.read(task.task, "task_struct", is_in_call ? "ioac.syscw" : "min_flt");
}

std::uint64_t Retries::voluntary_switches_of(const lf_task_view& task) const {
  return StructReader{machine_.kernel().types(), machine_.memory()}.read(task.task, "task_struct", "nvcsw");
}

bool Retries::add_dirty_throttle(const lf_task_view& task, Attempt& attempt) const {
  if ((task.kernel_state & LF_TASK_WAKEKILL) == 0 || (task.stack.activity.flags & LF_IN_IOWAIT) == 0)
    return false;
  const std::vector<__u64> words = words_between(machine_.memory(), task.stack_start, task.stack_end);
  const auto top = std::span(words).first(std::min<std::size_t>(words.size(), LF_STACK_WORDS));
  if (!machine_.functions().mentions(top, "io_schedule_timeout") ||
      !mentions(machine_.functions(), top, "balance_dirty_pages"))
    return false;
  attempt.kind = Attempt::Kind::dirty_throttle;
  attempt.subject += call_of(task);
  attempt.voluntary_switches = voluntary_switches_of(task);
  return true;
}

std::optional<Attempt> Retries::attempt_of(const lf_task_view& task) const {
  return attempt_of(task, Attempt::Kind::timed_lock);
}

std::optional<Attempt> Retries::retry_of(const lf_task_view& task) const {
  return attempt_of(task, Attempt::Kind::same_place);
}

std::optional<Attempt> Retries::attempt_of(const lf_task_view& task, Attempt::Kind kind) const {
  if (task.state != LF_SLEEPING || task.is_stopped) return std::nullopt;
  const std::uint64_t now = kernel_reader_.now();
  Attempt attempt{.kind = kind == Attempt::Kind::same_place ? kind : Attempt::Kind::timed_lock,
                  .task = task.task,
                  .subject = task.id.started,
                  .switches = task.switches,
                  .began = now - std::min<std::uint64_t>(task.off_cpu_ns, now),
                  .seen = now,
                  .runtime_ns = task.runtime_ns};
  const bool is_attempt = kind == Attempt::Kind::same_place               ? add_place(task, attempt)
                          : task.unreported.lock_class == LF_FUTEX_UNSURE ? add_timed_lock(task, attempt)
                                                                          : add_dirty_throttle(task, attempt);
  if (!is_attempt) return std::nullopt;
  attempt.is_stale = !kernel_reader_.is_still_asleep(task);
  if (attempt.is_stale) attempt.deadline = std::min(attempt.deadline, now);
  return attempt;
}

bool Retries::goes_on(Attempt& attempt) const {
  constexpr unsigned max_misses = 2;
  const lf_task_view task = kernel_reader_.task_at(attempt.task);
  if (const auto next = attempt_of(task, attempt.kind)) {
    if (!is_retry_of(attempt, *next)) return false;
    attempt = *next;
    return true;
  }
  const std::uint64_t now = kernel_reader_.now();
  if (now < attempt.deadline || (task.kernel_state & LF_TASK_DEAD) != 0) return false;
  const bool is_throttle = attempt.kind == Attempt::Kind::dirty_throttle;
  const bool is_awake = task.state != LF_SLEEPING || !kernel_reader_.is_still_asleep(task);
  if (is_throttle && task.id.started + call_of(task) != attempt.subject) return false;
  if (is_throttle && is_awake) {
    // A throttled writer's pauses can be as short as a tick, so any number of polls may miss them.
    const std::uint64_t sleeps = voluntary_switches_of(task);
    if (std::exchange(attempt.voluntary_switches, sleeps) != sleeps) attempt.runtime_ns = task.runtime_ns;
  }
  // A throttled writer is known to be in the same call, so it may be away for as long as one of its sleeps.
  constexpr std::uint64_t longest_throttle_ns = 200'000'000;
  const std::uint64_t pause_ns = is_throttle ? longest_throttle_ns : std::uint64_t{LF_LONGEST_PAUSE_NS};
  // A task that lacks a CPU, or whose hypervisor has taken it away, has had no chance to try again.
  if ((is_throttle ? is_awake : task.state != LF_SLEEPING) &&
      task.runtime_ns - attempt.runtime_ns <= pause_ns)
    attempt.seen = now;
  if (std::chrono::nanoseconds(now - attempt.missed) >= between_polls)
    std::tie(attempt.missed, attempt.misses) = std::pair(now, attempt.misses + 1);
  return attempt.misses <= max_misses || now <= std::max(attempt.seen, attempt.deadline) + pause_ns;
}

std::vector<lf_task_view> Retries::tasks_with_attempts() const {
  std::vector<lf_task_view> tasks = kernel_reader_.tasks();
  const std::uint64_t passed_at = kernel_reader_.now();
  std::set<Address> recent;
  for (const lf_task_view& task : tasks) {
    if (!task.is_target || task.mm == 0 || task.id.pid == static_cast<std::uint32_t>(::getpid())) continue;
    const bool may_be_pausing = task.state != LF_SLEEPING || task.off_cpu_ns < LF_LONGEST_PAUSE_NS;
    if (!may_be_pausing) continue;
    if (const auto attempt = attempt_of(task); !attempt || lacks_stack(task, *attempt))
      recent.insert(task.task);
  }

  std::map<Address, Caught> caught = catch_in_attempts(std::move(recent));
  add_stacks(caught);
  const std::uint64_t elapsed_ns = kernel_reader_.now() - passed_at;
  for (lf_task_view& task : tasks) {
    if (const auto later = caught.find(task.task); later != caught.end()) {
      task = later->second.view;
    } else if (task.state == LF_SLEEPING && task.off_cpu_ns != 0) {
      task.off_cpu_ns += elapsed_ns;
    }
  }
  return tasks;
}

std::map<Address, Retries::Caught> Retries::catch_in_attempts(std::set<Address> tasks) const {
  // Where CPUs are short, time passes in which those tasks cannot run either.
  constexpr int least_polls = 10;
  const std::uint64_t end = kernel_reader_.now() + LF_LONGEST_PAUSE_NS;
  std::map<Address, Caught> caught;
  for (int polls = 0; !tasks.empty() && (polls < least_polls || kernel_reader_.now() < end); ++polls) {
    kernel_reader_.sleep_for(between_polls);
    std::erase_if(tasks, [&](Address task) {
      const lf_task_view view = kernel_reader_.task_at(task);
      const auto attempt = attempt_of(view);
      return attempt && caught.emplace(task, Caught{view, *attempt}).second;
    });
  }
  return caught;
}

/// Only a whole pass gives stacks, and that may fall between two attempts too.
void Retries::add_stacks(std::map<Address, Caught>& caught) const {
  constexpr int max_passes = 20;
  const auto needs_pass = [](const auto& each) { return lacks_stack(each.second.view, each.second.attempt); };
  for (int passes = 0; passes < max_passes && !caught.empty(); ++passes) {
    for (const lf_task_view& later : kernel_reader_.tasks()) {
      const auto entry = caught.find(later.task);
      if (entry == caught.end() || entry->second.view.stack.depth != 0) continue;
      // A writer may have woken again since the pass, which has its frames all the same.
      const bool was_throttled =
          later.state == LF_SLEEPING &&
          mentions(machine_.functions(), addresses_in(later.stack), "balance_dirty_pages");
      if (was_throttled || attempt_of(later)) entry->second.view = later;
    }
    if (std::ranges::none_of(caught, needs_pass)) return;
    // A writer's sleeps end on ticks. At even intervals, each pass could miss them as the one before did.
    kernel_reader_.sleep_for(std::chrono::microseconds(between_polls) * (passes + 1) / 4);
  }
}

}  // namespace lockfilter::stalls::snapshot
