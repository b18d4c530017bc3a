#include "kernel/lock_names.hpp"

#include <utility>

#include "kallsyms/catalog.hpp"

namespace lockfilter::kernel {

void LockNames::list_now() {
  if (std::exchange(has_all_, true) || machine_.kernel().try_symbols() == nullptr) return;
  static_locks_.clear();
  std::vector<std::string> unused_warnings;
  for (Lock& lock : kallsyms::list_locks(machine_.kernel(), "*", unused_warnings))
    static_locks_[*lock.address].push_back(std::move(lock));
}

const std::vector<Lock>& LockNames::static_locks_at(Address address) {
  constexpr std::size_t max_single_searches = 3;  // A few more take as long as the whole list.
  if (!static_locks_.contains(address) && static_locks_.size() >= max_single_searches) list_now();
  const auto [known, is_new] = static_locks_.try_emplace(address);
  if (is_new && !has_all_ && machine_.kernel().try_symbols() != nullptr)
    known->second = kallsyms::locks_at(machine_.kernel(), address);
  return known->second;
}

NamedLock LockNames::name(LockId lock) {
  if (lock.kind == LockKind::rcu) return {lock, "rcu"};
  if (!machine_.kernel().is_static(lock.address)) return {lock};
  // On PREEMPT_RT the kernel's code knows better than a waiter's stack, from which a tail call drops a frame.
  const auto is_rt_mutex = [this](LockKind kind) {
    return machine_.kernel().is_realtime() &&
           (kind == LockKind::mutex || kind == LockKind::rt_mutex || kind == LockKind::spinlock);
  };
  for (const Lock& known : static_locks_at(lock.address)) {
    const LockKind kind = *known.kind;
    if (kind != lock.kind && !(is_rt_mutex(kind) && is_rt_mutex(lock.kind))) continue;
    lock.kind = kind;
    // A static lock that has no symbol is listed by its address, which is no name.
    return {lock, known.name.starts_with(hex(lock.address)) ? "" : known.name};
  }
  return {lock};
}

}  // namespace lockfilter::kernel
