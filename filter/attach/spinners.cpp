#include "filter/attach/spinners.hpp"

#include <algorithm>

#include "arch/kernel.hpp"
#include "arch/user_code.hpp"
#include "filter/compile/requirements.hpp"

namespace lockfilter {
namespace {

constexpr Address deepest_spin = 4096;
constexpr std::size_t words_at_hand = LF_SAVED_REGISTERS + 27;

}  // namespace

std::vector<__u64> SpinnerSearch::words_of(const Runner& runner) const {
  std::vector<__u64> words(deepest_spin / sizeof(__u64));
  if (!structs_.memory.read(runner.stack_end - deepest_spin,
                            {reinterpret_cast<std::uint8_t*>(words.data()), deepest_spin}))
    words.clear();
  return words;
}

std::optional<OldWait> SpinnerSearch::find(const Runner& runner) const {
  const std::vector<__u64> words = words_of(runner);
  const std::span registers = arch::latest_interrupt_in(words, runner.stack_end - deepest_spin);
  const std::string_view function =
      registers.empty() ? "" : functions_.name_at(registers[arch::saved_registers[arch::program_counter]]);
  const std::size_t index = std::ranges::find(spin_functions, function) - spin_functions.begin();
  const lf_class lock_class =
      index < spin_functions.size() ? lf_class_of_spin_function(static_cast<int>(index)) : LF_NO_CLASS;

  std::optional<OldWait> wait = structs_.types.is_realtime()
                                    ? OldWaitSearch(structs_.types, structs_.memory, functions_)
                                          .find_on_rt_mutex({runner.task, runner.switches, {}, words})
                                    : std::nullopt;
  if (!wait) {
    wait = LF_IS(lock_class, LF_CPU_CLASSES) ? find_spinning_lock(runner, registers, lock_class)
                                             : find_sleeping_lock(runner, words, lock_class != LF_NO_CLASS);
  }
  if (wait) wait->is_spinning = true;
  return wait;
}

/// Spinners queue by CPU, and the lock names only the last. Words on the stack may be left from earlier
/// calls.
std::optional<OldWait> SpinnerSearch::find_sleeping_lock(const Runner& runner, std::span<const __u64> words,
                                                         bool is_in_queue) const {
  struct Kind {
    std::string_view function, type;
    lf_class lock_class;
    unsigned flags;
  };
  static constexpr std::array<Kind, 2> kinds{
      {{"__mutex_lock", "mutex", LF_MUTEX, LF_WAIT_MUTEX},
       {"rwsem_down_write", "rw_semaphore", LF_RWSEM_WRITE, LF_WAIT_WRITES}}};
  for (const Kind& kind : kinds) {
    if (!functions_.mentions(words, kind.function)) continue;
    const auto lock = std::ranges::find_if(words, [&](Address word) {
      if (word % sizeof(Address) != 0 || runner.stack_end - word < 2 * deepest_spin) return false;
      const auto last = structs_.read<unsigned>(word, kind.type, "osq.tail");
      if (last != runner.cpu + 1 && (!is_in_queue || last - 1 >= LF_MAX_CPUS)) return false;
      // The owner is a task, which has a pointer to its stack.
      const Address owner = structs_.read(word, kind.type, "owner") & ~Address{LF_OWNER_FLAGS};
      const Address stack = structs_.read(owner, "task_struct", "stack");
      return owner != runner.task && lf_is_kernel_address(stack) && stack % LF_SMALLEST_PAGE_SIZE == 0;
    });
    if (lock != words.end())
      return OldWait{runner.task, runner.switches, *lock, kind.flags, {*lock, kind.lock_class}};
  }
  return std::nullopt;
}

std::optional<OldWait> SpinnerSearch::find_spinning_lock(const Runner& runner,
                                                         std::span<const __u64> registers,
                                                         lf_class lock_class) const {
  const bool is_rwlock = lock_class != LF_SPIN;
  const auto is_contended = [&](Address lock) {
    const Address word = lock % sizeof(__u32) == 0 ? structs_.word_at(lock) : 0;
    return (is_rwlock ? lf_is_contended_rwlock(word) : lf_is_contended_spinlock(word)) != 0;
  };
  // A spinlock's first waiter still has its argument. Where none is queued, the lock shows no waiter.
  Address lock = registers[arch::saved_function_argument];
  if (!is_contended(lock) && (is_rwlock || static_cast<__u32>(structs_.word_at(lock)) != 1)) {
    const std::span own = registers.first(LF_SAVED_REGISTERS);
    const auto found = std::ranges::find_if(own, is_contended);
    if (found == own.end()) return std::nullopt;
    lock = *found;
  }
  return OldWait{runner.task,
                 runner.switches,
                 lock,
                 lf_flags_of_spin(lock_class),
                 {lock, is_rwlock ? LF_RWLOCK_WRITE : LF_SPIN}};
}

bool SpinnerSearch::has_at_hand(const Runner& runner, Address lock) const {
  const std::vector<__u64> words = words_of(runner);
  const std::span at_hand = arch::latest_interrupt_in(words, runner.stack_end - deepest_spin);
  return std::ranges::any_of(at_hand.first(std::min(at_hand.size(), words_at_hand)),
                             [&](Address word) { return lock - word <= LF_FURTHEST_LOCK_IN_OBJECT; });
}

}  // namespace lockfilter
