#include "stalls/kinds/cpython.hpp"

#include "stalls/kinds/threads.hpp"
#include "stalls/tasks/gil.hpp"

namespace lockfilter::stalls::snapshot {
namespace {

/// Every object starts with its count of references and its type.
enum ObjectWord { references, semaphore_of_lock = 2, owner_of_rlock = 3, self_of_method = 3, object_words };
enum StateWord { previous_state, next_state, state_words = 48 };

bool may_be_pointer(Address word) {
  return word % sizeof word == 0 && word >= LF_SMALLEST_PAGE_SIZE && !lf_is_kernel_address(word);
}

}  // namespace

Tasks gil_owner(TaskTable& table, const lf_task_view& waiter) {
  const UserMemory& memory = table.machine.user_memory();
  const auto gil = gil_awaited_in(table.kernel_reader.user_context(waiter), memory);
  return gil ? threads_among(table, waiter, memory.words(waiter.mm, gil->holder, LF_THREAD_STATE_WORDS))
             : Tasks{};
}

PythonLock::PythonLock(TaskTable& table, const lf_task_view& waiter)
    : table_(table), waiter_(waiter), semaphore_(futex_awaited_by(table, waiter)) {
  constexpr std::size_t innermost_words = 96;
  const lf_user_context context = table.kernel_reader.user_context(waiter);
  std::vector<Address> candidates = words(stack_pointer_in(context), innermost_words);
  std::ranges::copy(context.registers, std::back_inserter(candidates));
  for (const Address word : candidates) {
    const bool is_on_stack = word - stack_pointer_in(context) < LF_SMALLEST_PAGE_SIZE;
    if (!may_be_pointer(word) || is_on_stack || !at_hand_.insert(word).second || object_ != 0) continue;
    const std::vector<Address> object = words(word, object_words);
    if (object.size() == object_words && object[semaphore_of_lock] == semaphore_) object_ = word;
  }
}

std::vector<Address> PythonLock::words(Address address, std::size_t count) const {
  return table_.machine.user_memory().words(waiter_.mm, address, count);
}

Tasks PythonLock::owner() const {
  return object_ != 0 ? threads_among(table_, waiter_, words(object_ + owner_of_rlock * sizeof(Address), 1))
                      : Tasks{};
}

Address PythonLock::state_of_waiter() const {
  const auto are_its_ids = [this](Address pthread, Address tid) {
    return tid == waiter_.own_tid && has_pthread(table_, waiter_, pthread);
  };
  for (const Address candidate : at_hand_) {
    const std::vector<Address> state = words(candidate, LF_THREAD_STATE_WORDS);
    if (std::ranges::adjacent_find(state, are_its_ids) != state.end()) return candidate;
  }
  return 0;
}

/// A "with" keeps the lock's __exit__ method among its frame's values. A slot that is no longer in use may
/// point to one too, which is why this is a guess.
bool PythonLock::is_in_with(std::span<const Address> thread_state) const {
  constexpr Address chunk_size = 16 << 10;
  // A thread's state has the start of the chunk for its frames, how far that is used, and its end.
  for (std::size_t i = 0; i + 2 < thread_state.size(); ++i) {
    const Address start = thread_state[i], top = thread_state[i + 1], end = thread_state[i + 2];
    if (end - start != chunk_size || top - start > chunk_size) continue;
    return std::ranges::any_of(words(start, (top - start) / sizeof(Address)), [this](Address value) {
      const std::vector<Address> method = words(value, may_be_pointer(value) ? object_words : 0);
      return method.size() == object_words && method[references] == 1 && method[self_of_method] == object_;
    });
  }
  return false;
}

Tasks PythonLock::suspects() const {
  std::vector<Address> unread{object_ != 0 ? state_of_waiter() : 0};
  std::set<Address> states;
  Tasks found;
  while (!unread.empty() && states.size() <= table_.tasks.size()) {
    const std::vector<Address> state = words(unread.back(), state_words);
    const bool is_new = states.insert(unread.back()).second;
    unread.pop_back();
    if (!is_new || state.size() < state_words) continue;
    unread.insert(unread.end(), {state[previous_state], state[next_state]});
    if (!is_in_with(state)) continue;
    for (const lf_task_view* thread :
         threads_among(table_, waiter_, std::span(state).first(LF_THREAD_STATE_WORDS))) {
      if (futex_awaited_by(table_, *thread) != semaphore_) found.push_back(thread);
    }
  }
  return found;
}

}  // namespace lockfilter::stalls::snapshot
