#include "stalls/snapshot/suspects.hpp"

#include <unistd.h>

#include "arch/instruction.hpp"
#include "arch/kernel.hpp"

namespace lockfilter::stalls::snapshot {
namespace {

/// The signs that a task is a holder. Each outweighs all before it.
constexpr unsigned is_latest = 1, has_it = 2, is_stuck = 4, uses_it = 8;

/// For each word of a stack, whether it is surely still in use: it is in the scheduler's or a lock's frames,
/// or where a function saves its caller's registers. `frames` are the return addresses outside those.
std::vector<bool> words_in_use(std::span<const __u64> words, std::span<const __u64> frames) {
  std::vector<bool> is_in_use(words.size());
  auto from = words.begin();
  for (const Address frame : frames) {
    const auto slot = std::ranges::find(from, words.end(), frame, lf_code_address);
    if (slot == words.end()) continue;
    const auto first =
        from == words.begin()
            ? from
            : slot - std::min<std::ptrdiff_t>(arch::words_saved_below_return_address, slot - from);
    const auto last =
        slot + std::min<std::ptrdiff_t>(arch::words_saved_above_return_address + 1, words.end() - slot);
    std::fill(is_in_use.begin() + (first - words.begin()), is_in_use.begin() + (last - words.begin()), true);
    from = slot + 1;
  }
  return is_in_use;
}

}  // namespace

/// A task lets go of its locks before it leaves the kernel, and these system calls take none into their
/// sleep.
bool StackSearch::could_hold_lock(const lf_task_view& task) {
  static const std::vector<std::string_view> idle_calls = split(
      "nanosleep clock_nanosleep pause rt_sigsuspend rt_sigtimedwait futex futex_waitv poll ppoll select "
      "pselect6 "
      "epoll_wait epoll_pwait epoll_pwait2 wait4 waitid accept accept4",
      ' ');
  if ((task.kernel_state & LF_TASK_NOLOAD) != 0 || task.is_stopped) return false;
  const Activity& activity = table_.activity_of(task);
  if ((task.kernel_state & LF_TASK_INTERRUPTIBLE) != 0)
    return std::ranges::count(idle_calls, activity.operation.name) == 0;
  const bool is_in_own_code = (task.stack.activity.flags & (LF_IN_SYSCALL | LF_IN_KERNEL_THREAD)) == 0 &&
                              task.state != LF_SLEEPING && !report::is_in_page_fault(activity.functions());
  return !is_in_own_code;
}

/// A kernel thread gets no signals, so it sleeps interruptibly to show that it is idle. Its stack still has
/// the words of its last job, and those addresses may belong to other objects by now.
bool StackSearch::awaits_work(const lf_task_view& task) {
  return (task.stack.activity.flags & LF_IN_KERNEL_THREAD) != 0 &&
         (task.kernel_state & LF_TASK_INTERRUPTIBLE) != 0 &&
         !table_.activity_of(task).passes_through({"worker_thread"}) && !is_stuck_(task);
}

void StackSearch::read_stacks() {
  mentions_.emplace();
  for (std::uint32_t index = 0; index < table_.tasks.size(); ++index) {
    const lf_task_view& task = table_.tasks[index];
    // What a task that runs has on its stack is from some earlier time.
    if (task.state == LF_RUNNING || !could_hold_lock(task) || awaits_work(task)) continue;
    candidates_.push_back(&task);
    const std::vector<__u64> words = table_.words_of(task);
    const std::vector<bool> is_in_use = words_in_use(words, addresses_in(task.stack));
    for (std::size_t i = 0; i < words.size(); ++i) {
      const bool is_own = words[i] - task.stack_start < task.stack_end - task.stack_start;
      if (lf_is_kernel_address(words[i]) && words[i] % sizeof(Address) == 0 && !is_own)
        mentions_->push_back({words[i], index, is_in_use[i]});
    }
  }
  std::ranges::sort(*mentions_, {}, &Mention::word);
}

Address StackSearch::last_mention(const kallsyms::Function& function, Address address) {
  const auto [known, is_new] = last_mentions_.try_emplace({function.address, address});
  std::vector<std::uint8_t> code(is_new ? function.size : 0);
  if (!is_new || !table_.structs.memory.read(function.address, code)) return known->second;
  const std::vector<Address> places =
      arch::processor.likely_mentions({code, function.address}, address, address + 1);
  return known->second = places.empty() ? 0 : places.back();
}

std::vector<const lf_task_view*> StackSearch::running_suspects(Address lock) {
  Tasks in_kernel, at_it;
  for (const lf_task_view& task : table_.tasks) {
    if (task.state != LF_RUNNING || task.id.pid == static_cast<std::uint32_t>(::getpid()) ||
        table_.spinners.find(runner_of(task)))
      continue;
    if (table_.spinners.has_at_hand(runner_of(task), lock)) at_it.push_back(&task);
    if ((task.stack.activity.flags & (LF_IN_SYSCALL | LF_IN_KERNEL_THREAD)) != 0) in_kernel.push_back(&task);
  }
  return at_it.empty() ? in_kernel : at_it;
}

std::map<const lf_task_view*, unsigned> StackSearch::signs_of_holding(const Clues& clues) {
  if (!mentions_) read_stacks();
  std::map<const lf_task_view*, unsigned> signs;
  for (const Address clue : {clues.held, clues.object}) {
    for (auto mention = std::ranges::lower_bound(*mentions_, clue, {}, &Mention::word);
         mention != mentions_->end() && mention->word == clue; ++mention)
      signs[&table_.tasks[mention->task]] |= has_it | (mention->is_in_use ? uses_it : 0);
  }
  for (const lf_task_view* task :
       lf_may_be_static_address(clues.held) ? candidates_ : decltype(candidates_){}) {
    for (const Address frame : addresses_in(task->stack)) {
      const auto function = table_.kernel.functions().find(frame);
      // A mention after the call that it is in is most likely where it will let go.
      if (const Address place = function ? last_mention(*function, clues.held) : 0)
        signs[task] |= has_it | (place >= frame ? uses_it : 0);
    }
  }
  if (const lf_task_view* latest = table_.task_at(clues.latest_holder); latest && could_hold_lock(*latest))
    signs[latest] |= is_latest;
  return signs;
}

std::vector<const lf_task_view*> StackSearch::suspects(const Clues& clues) {
  if (clues.spins) return running_suspects(clues.held);
  std::map<const lf_task_view*, unsigned> signs = signs_of_holding(clues);
  std::vector<const lf_task_view*> tasks;
  for (auto& [task, own] : signs) {
    if (clues.may_hold && !clues.may_hold(table_.activity_of(*task))) continue;
    own |= is_stuck_(*task) ? is_stuck : 0;
    if (!clues.needs_blocked_task || (lf_is_blocked(task->kernel_state) && (own & uses_it) != 0))
      tasks.push_back(task);
  }
  std::ranges::stable_sort(tasks, std::greater{}, [&](const lf_task_view* task) {
    return std::pair(signs[task], task->off_cpu_ns);
  });
  return tasks;
}

}  // namespace lockfilter::stalls::snapshot
