#include "kallsyms/lock_classes.hpp"

namespace lockfilter::kallsyms {

std::span<const LockFunction> lock_functions() {
#define ROW(function, lock_class, action, irqs_off, essential) \
  {#function,       LF_##lock_class,  LF_##action,             \
   (irqs_off) != 0, (essential) != 0, #function "_" #lock_class "_" #action},
  static constexpr LockFunction table[] = {LF_LOCK_FUNCTIONS(ROW)};
#undef ROW
  return table;
}

KindClasses classes_of(LockKind kind, bool realtime) {
  switch (kind) {
    case LockKind::mutex: return {LF_NO_CLASS, LF_MUTEX};
    case LockKind::rt_mutex: return {LF_NO_CLASS, LF_RT_MUTEX};
    case LockKind::rwsem: return {LF_RWSEM_READ, LF_RWSEM_WRITE};
    case LockKind::percpu_rwsem: return {LF_PERCPU_READ, LF_PERCPU_WRITE};
    case LockKind::semaphore: return {LF_NO_CLASS, LF_SEMAPHORE};
    case LockKind::spinlock: return {LF_NO_CLASS, realtime ? LF_RT_SPIN : LF_SPIN};
    case LockKind::raw_spinlock: return {LF_NO_CLASS, LF_SPIN};
    case LockKind::rwlock:
      return realtime ? KindClasses{LF_RT_RWLOCK_READ, LF_RT_RWLOCK_WRITE}
                      : KindClasses{LF_RWLOCK_READ, LF_RWLOCK_WRITE};
    case LockKind::srcu: return {LF_SRCU_READ, LF_SRCU_WRITE};
    case LockKind::vma: return {LF_NO_CLASS, LF_VMA};
    case LockKind::socket: return {LF_NO_CLASS, LF_SOCKET};
    case LockKind::folio: return {LF_NO_CLASS, LF_FOLIO};
    case LockKind::flock: return {LF_FLOCK_READ, LF_FLOCK_WRITE};
    case LockKind::futex: return {LF_FUTEX_READ, LF_FUTEX_WRITE};
    case LockKind::runtime: return {LF_NO_CLASS, LF_FUTEX_WRITE};
    case LockKind::rcu: break;
  }
  return {LF_NO_CLASS, LF_RCU_WRITE};
}

LockKind kind_of(lf_class lock_class, bool realtime) {
  if (lock_class == LF_MMAP_READ || lock_class == LF_MMAP_WRITE) return LockKind::rwsem;
  for (auto kind = LockKind::mutex; kind != LockKind::futex; kind = LockKind{static_cast<int>(kind) + 1}) {
    const auto [read, write] = classes_of(kind, realtime);
    if (lock_class == read || lock_class == write) return kind;
  }
  return lock_class >= LF_FUTEX_READ ? LockKind::futex : LockKind::rcu;
}

}  // namespace lockfilter::kallsyms
