#include "filter/attach/old_waits.hpp"

#include <algorithm>
#include <array>

#include "arch/instruction.hpp"
#include "base/errors.hpp"
#include "bpf/abi/lock_words.h"
#include "bpf/abi/tracking.h"
#include "filter/attach/bpf_support.hpp"
#include "filter/attach/user_memory.hpp"
#include "filter/compile/requirements.hpp"

namespace lockfilter {
namespace {

bool could_be_lock_or_task(Address address) { return lf_is_kernel_address(address) && address % 8 == 0; }

bool is_lock_code(std::string_view function) {
  return function.find("rt_mutex_") != std::string_view::npos || function.starts_with("percpu_rwsem_wait");
}

}  // namespace

/// How one kind of lock keeps its waiters.
struct OldWaitSearch::Queue {
  std::string_view function;  ///< Its waiters sleep in one whose name starts so.
  unsigned flags;
  lf_class lock_class;
  std::string_view lock_type, waiter_type;
  std::string_view state;  ///< The member that has `waiters_bit` set while there are any.
  Address waiters_bit = 0;
  std::string_view head = "wait_list", link = "list", task = "task";
};

bool OldWaitSearch::sleeps_in(const Sleeper& sleeper, std::string_view prefix) const {
  const auto top = sleeper.words.first(std::min<std::size_t>(sleeper.words.size(), LF_STACK_WORDS));
  return functions_.mentions(top, prefix) ||
         (!sleeper.callers.empty() && name_at(sleeper.callers.front()).starts_with(prefix));
}

OldWait OldWaitSearch::wait_of(const Sleeper& sleeper, lf_lock_id lock, unsigned flags) const {
  OldWait wait{sleeper.task, sleeper.switches, lock.address, flags, lock};
  // The unwinder leaves out the frames of the lock's own code, but for a few.
  for (const Address word : sleeper.words) {
    if (functions_.is_waiting_code(word)) wait.frames.push_back(lf_code_address(word));
  }
  std::ranges::copy_if(sleeper.callers, std::back_inserter(wait.frames),
                       [this](Address frame) { return !is_lock_code(name_at(frame)); });
  return wait;
}

/// The one that its innermost caller has called. Unlike a word on the stack, that cannot be left from
/// earlier.
std::string_view OldWaitSearch::lock_function_of(const Sleeper& sleeper) const {
  const auto caller =
      std::ranges::find_if(sleeper.callers, [this](Address frame) { return !is_lock_code(name_at(frame)); });
  std::vector<std::uint8_t> code(arch::processor.call_length);
  if (caller == sleeper.callers.end() || !structs_.memory.read(*caller - code.size(), code)) return {};
  const auto call = arch::processor.decode({code, *caller - code.size()}, 0);
  return call && call->flow == arch::Flow::call ? name_at(call->target) : "";
}

std::optional<OldWait> OldWaitSearch::find(const Sleeper& sleeper) {
  constexpr unsigned percpu_reads = LF_WAIT_PERCPU | LF_WAIT_READS;
  static constexpr std::array<Queue, 5> queues{{
      {"__mutex_lock", LF_WAIT_MUTEX, LF_MUTEX, "mutex", "mutex_waiter", "owner", LF_MUTEX_WAITERS},
      {"rwsem_down_write", LF_WAIT_WRITES, LF_RWSEM_WRITE, "rw_semaphore", "rwsem_waiter", "count",
       LF_RWSEM_WAITERS},
      {"rwsem_down_read", LF_WAIT_READS, LF_RWSEM_WRITE, "rw_semaphore", "rwsem_waiter", "count",
       LF_RWSEM_WAITERS},
      {"__down", 0, LF_SEMAPHORE, "semaphore", "semaphore_waiter"},
      {"percpu_rwsem_wait", percpu_reads, LF_PERCPU_WRITE, "percpu_rw_semaphore", "wait_queue_entry", "", 0,
       "waiters.head", "entry", "private"},
  }};
  if (auto wait = find_on_rt_mutex(sleeper)) return wait;
  for (const Queue& queue : queues) {
    auto wait = sleeps_in(sleeper, queue.function) ? find_in(queue, sleeper) : std::nullopt;
    if (!wait) continue;
    if (queue.flags == percpu_reads && lock_function_of(sleeper) == "percpu_down_write")
      wait->flags = LF_WAIT_PERCPU | LF_WAIT_WRITES;
    return wait;
  }
  return find_wait_for_readers(sleeper);
}

std::optional<OldWait> OldWaitSearch::find_in(const Queue& queue, const Sleeper& sleeper) {
  // With thousands in one queue, most are found without reading anything.
  for (const bool may_read : {false, true}) {
    for (const Address lock : sleeper.words) {
      if (!could_be_lock_or_task(lock)) continue;
      auto known = waiters_.find({lock, queue.lock_type});
      if (known == waiters_.end()) {
        std::set<Address> tasks = may_read ? waiters(queue, lock) : std::set<Address>{};
        if (tasks.empty() || is_on_stack(lock, sleeper.task)) continue;
        known = waiters_.emplace(std::pair(lock, queue.lock_type), std::move(tasks)).first;
      }
      if (known->second.contains(sleeper.task))
        return wait_of(sleeper, {lock, queue.lock_class}, queue.flags);
    }
  }
  return std::nullopt;
}

std::optional<OldWait> OldWaitSearch::find_on_rt_mutex(const Sleeper& sleeper) const {
  const bool is_realtime = structs_.types.is_realtime();
  if (!is_realtime && !sleeps_in(sleeper, "rt_mutex_slowlock")) return std::nullopt;
  const Address rt_mutex =
      structs_.read(structs_.read(sleeper.task, "task_struct", "pi_blocked_on"), "rt_mutex_waiter", "lock");
  // A futex's waiter is queued on an rt-mutex too, but the tracepoints do not report it.
  if (rt_mutex == 0 || functions_.mentions(sleeper.words, "rt_mutex_wait_proxy_lock")) return std::nullopt;
  OldWait wait = wait_of(sleeper, {rt_mutex, LF_RT_MUTEX}, LF_WAIT_RT);
  if (!is_realtime) return wait;

  // Both the readers and the writers of an rwsem or an rwlock queue on the rt-mutex inside it.
  const std::string_view function = lock_function_of(sleeper);
  const bool reads = function.starts_with("down_read") || function.starts_with("rt_read_lock");
  const Address rwbase = structs_.container_of(rt_mutex, "rwbase_rt", "rtmutex");
  if (reads || function.starts_with("down_write") || function.starts_with("rt_write_lock") ||
      (!function.ends_with("_lock") &&
       structs_.read<std::uint32_t>(rwbase, "rwbase_rt", "readers") == LF_RWBASE_WRITER))
    wait.lock = {rwbase, LF_RWSEM_WRITE};
  return reads ? wait_of(sleeper, wait.lock, LF_WAIT_RT | LF_WAIT_READS) : wait;
}

/// These writers are in no queue, but their lock names them.
std::optional<OldWait> OldWaitSearch::find_wait_for_readers(const Sleeper& sleeper) const {
  const bool is_percpu = sleeps_in(sleeper, "percpu_down_write");
  const bool is_rwbase = structs_.types.is_realtime() &&
                         (sleeps_in(sleeper, "rwbase_write_lock") || sleeps_in(sleeper, "down_write"));
  for (const Address lock : sleeper.words) {
    if ((!is_percpu && !is_rwbase) || !could_be_lock_or_task(lock) || is_on_stack(lock, sleeper.task))
      continue;
    if (is_percpu && structs_.read(lock, "percpu_rw_semaphore", "writer.task") == sleeper.task &&
        structs_.read<int>(lock, "percpu_rw_semaphore", "block") == 1)
      return wait_of(sleeper, {lock, LF_PERCPU_WRITE}, LF_WAIT_PERCPU | LF_WAIT_WRITES);
    // It owns the inner rt-mutex, and has yet to mark the lock as its own.
    if (!is_rwbase ||
        (structs_.read(lock, "rwbase_rt", "rtmutex.owner") & ~Address{LF_RT_WAITERS}) != sleeper.task)
      continue;
    const auto readers = structs_.read<std::uint32_t>(lock, "rwbase_rt", "readers");
    if (readers > 0 && readers < LF_RWBASE_WRITER)
      return wait_of(sleeper, {lock, LF_RWSEM_WRITE}, LF_WAIT_RT | LF_WAIT_WRITES);
  }
  return std::nullopt;
}

/// None unless `lock` leads to a ring of waiters, each on its own task's stack.
std::set<Address> OldWaitSearch::waiters(const Queue& queue, Address lock) const {
  if (queue.waiters_bit != 0 && (structs_.read(lock, queue.lock_type, queue.state) & queue.waiters_bit) == 0)
    return {};
  // Where first_waiter has replaced wait_list, a lock points into the ring instead of being its head.
  const auto head = structs_.types.member(queue.lock_type, queue.head);
  const Address first = structs_.read(lock, queue.lock_type, head ? queue.head : "first_waiter");
  const Address end = head ? lock + head->offset : first;
  std::set<Address> tasks;
  Address link = first;
  do {
    const Address waiter = structs_.container_of(link, queue.waiter_type, queue.link);
    const Address task =
        could_be_lock_or_task(waiter) ? structs_.read(waiter, queue.waiter_type, queue.task) : 0;
    if (!could_be_lock_or_task(task) || !is_on_stack(waiter, task) || !tasks.insert(task).second) return {};
    link = structs_.word_at(link);
  } while (link != end);
  return tasks;
}

bool OldWaitSearch::is_on_stack(Address address, Address task) const {
  constexpr Address largest_stack = 32 << 10;
  return address - structs_.read(task, "task_struct", "stack") < largest_stack;
}

lf_wait_functions wait_functions_of(const LiveMachine& machine) {
  const kallsyms::Functions& functions = machine.functions();
  const auto extent_of = [&](std::string_view name) {
    const auto function = functions.find(functions.address_of(name)).value_or(kallsyms::Function{});
    return lf_function{function.address, function.size};
  };
  return {functions.address_of("wake_page_function"),
          functions.address_of("autoremove_wake_function"),
          extent_of("percpu_down_write"),
          extent_of("__percpu_down_read"),
          functions.empty() ? lf_spin_code{} : spin_code_in(machine.kernel().symbols()),
          functions.address_of("cleanup_net")};
}

bool classify_futex(lf_unreported_wait& wait, Address mm, const UserMemory& memory) {
  // In two parts, since a lock may start where its mapping does.
  lf_futex_words words{};
  char* const bytes = reinterpret_cast<char*>(&words);
  constexpr std::size_t before = sizeof words.before, rest = sizeof words - before;
  memory.read(mm, wait.futex.address - before, before).copy(bytes, before);
  const bool is_read = memory.read(mm, wait.futex.address, rest).copy(bytes + before, rest) > 0;
  lf_classify_futex(&wait, &words);
  return is_read;
}

std::vector<OldWait> find_old_waits(const Tracking& tracking, const bpf_program* find_sleepers) {
  const LiveMachine& machine = LiveMachine::from(*tracking.machine);
  std::vector<OldWait> waits;
  if (machine.functions().empty()) return waits;
  OldWaitSearch search(machine.kernel().types(), machine.memory(), machine.functions());
  for (lf_sleeper& sleeper : records_from<lf_sleeper>(find_sleepers)) {
    lf_unreported_wait& found = sleeper.unreported;
    if (found.lock_class == LF_FUTEX_UNSURE) {
      if (!tracking.wants_any_futex &&
          std::ranges::count(tracking.address_spaces, sleeper.mm, &Tracking::AddressSpace::mm) == 0)
        continue;
      classify_futex(found, sleeper.mm, machine.user_memory());
    }
    if (found.lock_class != LF_NO_CLASS) {
      waits.push_back({sleeper.task,
                       sleeper.switches,
                       found.address,
                       found.lock_class << LF_WAIT_CLASS_SHIFT,
                       {},
                       {},
                       found,
                       sleeper.since});
      continue;
    }
    auto wait = search.find({sleeper.task, sleeper.switches, sleeper.callers, sleeper.words});
    if (!wait) continue;
    // Since 6.12 its end may go unreported, so only a program on context switches can take it from the table.
    if (wait->flags == (LF_WAIT_PERCPU | LF_WAIT_WRITES)) {
      if (!LF_IS(LF_PERCPU_WRITE, tracking.watches.unreported_classes)) continue;
      wait->flags = LF_PERCPU_WRITE << LF_WAIT_CLASS_SHIFT;
    }
    waits.emplace_back(std::move(*wait)).since = sleeper.since;
  }
  // On PREEMPT_RT, a writer's wait for readers is what tells that those behind it wait for an rwsem.
  std::stable_partition(waits.begin(), waits.end(),
                        [](const OldWait& wait) { return wait.flags != LF_WAIT_RT; });
  return waits;
}

void adopt(const OldWait& wait, const bpf_program* adopt_wait) {
  if (!run_by_hand(adopt_wait, {wait.task, wait.switches, wait.address, wait.flags, wait.unreported.owner,
                                wait.unreported.user_address, wait.since, wait.is_spinning ? 1U : 0U,
                                wait.unreported.traits, wait.unreported.blocker, wait.unreported.range}))
    throw errno_error("cannot count a wait that has begun");
}

}  // namespace lockfilter
