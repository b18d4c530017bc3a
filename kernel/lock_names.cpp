#include "kernel/lock_names.hpp"

#include "kallsyms/catalog.hpp"

namespace lockfilter::kernel {

void LockNames::list_now() {
  if (static_locks_) return;
  static_locks_.emplace();
  if (machine_.kernel().try_symbols() == nullptr) return;
  std::vector<std::string> unused_warnings;
  for (Lock& lock : kallsyms::list_locks(machine_.kernel(), "*", unused_warnings)) {
    if (lock.address && lock.kind) static_locks_->emplace(*lock.address, std::move(lock));
  }
}

NamedLock LockNames::name(LockId lock) {
  if (lock.kind == LockKind::rcu) return {lock, "rcu"};
  if (!lf_is_static_address(lock.address)) return {lock};
  list_now();
  // On PREEMPT_RT the kernel's code knows better than a waiter's stack, from which a tail call drops a frame.
  const auto is_rt_mutex = [this](LockKind kind) {
    return machine_.kernel().is_realtime() &&
           (kind == LockKind::mutex || kind == LockKind::rt_mutex || kind == LockKind::spinlock);
  };
  for (auto [known, end] = static_locks_->equal_range(lock.address); known != end; ++known) {
    const LockKind kind = *known->second.kind;
    if (kind != lock.kind && !(is_rt_mutex(kind) && is_rt_mutex(lock.kind))) continue;
    lock.kind = kind;
    // A static lock that has no symbol is listed by its address, which is no name.
    return {lock, known->second.name.starts_with(hex(lock.address)) ? "" : known->second.name};
  }
  return {lock};
}

}  // namespace lockfilter::kernel
