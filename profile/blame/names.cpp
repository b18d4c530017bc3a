#include "profile/blame/names.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/text.hpp"
#include "kallsyms/lock_classes.hpp"

namespace lockfilter::blame {
namespace {

/// Locks come and go with their objects, so only this many, and as many before them, are remembered.
constexpr std::size_t most_introductions = 1 << 15;

constexpr std::array<std::pair<std::string_view, LockKind>, 8> realtime_lock_functions{{
    {"rt_spin_", LockKind::spinlock},
    {"rt_read_", LockKind::rwlock},
    {"rt_write_", LockKind::rwlock},
    {"down_", LockKind::rwsem},
    {"rwbase_", LockKind::rwsem},
    {"__rwbase_", LockKind::rwsem},
    {"rt_mutex_lock", LockKind::rt_mutex},
    {"mutex_lock", LockKind::mutex},
}};

}  // namespace

Functions::Functions()
    : functions_(perfdata::KernelFunctions::running()),
      scheduler_start_(functions_.address_of("__sched_text_start")),
      scheduler_end_(functions_.address_of("__sched_text_end")),
      locks_start_(functions_.address_of("__lock_text_start")),
      locks_end_(functions_.address_of("__lock_text_end")) {}

Address Functions::start_of(Address address) const {
  const auto function = functions_.find(address);
  return function ? function->address : address;
}

std::string Functions::name_of(Address address) const {
  const auto function = functions_.find(address);
  return function ? std::string(function->name) : "[unknown]";
}

bool Functions::is_waiting_code(Address address) const {
  return (address >= scheduler_start_ && address < scheduler_end_) ||
         (address >= locks_start_ && address < locks_end_);
}

bool Functions::mentions(Words words, std::string_view prefix) const {
  return std::ranges::any_of(
      words, [&](Address word) { return is_waiting_code(word) && name_of(word).starts_with(prefix); });
}

LockNames::LockNames(const Kernel& kernel, const LiveMachine& machine, const Functions& functions)
    : kernel_(kernel), machine_(machine), functions_(functions), realtime_(machine.kernel().is_realtime()) {}

void LockNames::introduce(Address lock, Words frames) {
  const auto is_waiting_code = [this](Address frame) { return functions_.is_waiting_code(frame); };
  // Before those of the lock come the tracepoint's own.
  const auto first = std::ranges::find_if(frames, is_waiting_code);
  const auto caller = std::find_if_not(first, frames.end(), is_waiting_code);
  Introduction introduction{caller != frames.end() ? *caller : 0};
  for (const auto& [prefix, kind] : realtime_lock_functions) {
    if (realtime_ && !introduction.kind && functions_.mentions({first, caller}, prefix))
      introduction.kind = kind;
  }
  if (introductions_.size() >= most_introductions) older_introductions_ = std::exchange(introductions_, {});
  introductions_[lock] = introduction;
}

LockNames::Introduction LockNames::introduction_of(Address lock) const {
  for (const auto* known : {&introductions_, &older_introductions_}) {
    if (const auto found = known->find(lock); found != known->end()) return found->second;
  }
  return {};
}

LockKey LockNames::key_of(const lf_lock_id& lock) const {
  LockKey key{lock.address, kallsyms::kind_of(static_cast<lf_class>(lock.family), realtime_), lock.process};
  if (!realtime_ || lock.process != 0) return key;
  const auto kind = introduction_of(lock.address).kind;
  if (lock.family == LF_RWSEM_WRITE && kind == LockKind::rwlock) key.kind = *kind;
  if (lock.family != LF_RT_MUTEX) return key;
  key.kind = kind.value_or(LockKind::mutex);
  if (key.kind == LockKind::rwsem || key.kind == LockKind::rwlock)
    key.address -= machine_.kernel().types().offset_of("rwbase_rt", "rtmutex");
  return key;
}

Address LockNames::caller_of(const lf_lock_id& lock) const { return introduction_of(lock.address).caller; }

const Lock* LockNames::find_static(const LockKey& key) {
  if (key.address < kallsyms::lowest_static_address || machine_.kernel().try_symbols() == nullptr)
    return nullptr;
  if (!static_locks_) {
    static_locks_.emplace();
    for (Lock& lock : kernel_.locks().locks) {
      if (lock.address && lock.kind) static_locks_->emplace(*lock.address, std::move(lock));
    }
  }
  // On PREEMPT_RT the kernel's code knows better than a stack, from which a tail call drops a frame.
  const auto is_rt_mutex = [this](std::optional<LockKind> kind) {
    return realtime_ && (kind == LockKind::mutex || kind == LockKind::rt_mutex || kind == LockKind::spinlock);
  };
  for (auto [lock, end] = static_locks_->equal_range(key.address); lock != end; ++lock) {
    if (lock->second.kind == key.kind || (is_rt_mutex(key.kind) && is_rt_mutex(lock->second.kind)))
      return &lock->second;
  }
  return nullptr;
}

void LockNames::name(const LockKey& key, LockBlame& blame) {
  const Lock* known = find_static(key);
  blame.address = key.address;
  blame.kind = known ? known->kind.value_or(key.kind) : key.kind;
  blame.name = known              ? known->name
               : key.process != 0 ? concat("mmap_lock@", key.process)
                                  : concat(hex(key.address), " as ", to_string(key.kind));
}

}  // namespace lockfilter::blame
