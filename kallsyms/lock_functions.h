// The kernel's lock functions. Call-site evidence, the BPF hooks and their loader all come from this
// one table. It is C, since BPF code includes it.
#pragma once

// A class is one way to hold one implementation of a lock.
enum lf_class {
  LF_NO_CLASS,
  LF_MUTEX,
  LF_RT_MUTEX,
  LF_RWSEM_READ,
  LF_RWSEM_WRITE,
  LF_PERCPU_READ,
  LF_PERCPU_WRITE,
  LF_SEMAPHORE,
  LF_SPIN,  // raw_spinlock_t, and spinlock_t outside PREEMPT_RT
  LF_RWLOCK_READ,
  LF_RWLOCK_WRITE,
  LF_RT_SPIN,  // On PREEMPT_RT these three sleep.
  LF_RT_RWLOCK_READ,
  LF_RT_RWLOCK_WRITE,
  LF_SRCU_READ,
  LF_SRCU_WRITE,
  LF_RCU_WRITE,
  LF_MMAP_READ,  // mmap_lock, as its tracepoints tell it
  LF_MMAP_WRITE,
  LF_CLASSES,

  // The kernel reports no wait for these, and they have no lock functions.
  LF_VMA = LF_CLASSES,
  LF_SOCKET,
  LF_FOLIO,
  LF_GRACE_PERIOD,  // Of RCU. Only blame looks for it, and only if asked to.
  LF_FLOCK_READ,
  LF_FLOCK_WRITE,
  LF_FUTEX_READ,
  LF_FUTEX_WRITE,
  LF_FUTEX_UNSURE,  // Only the waiter's user stack tells whether it is a lock.
  LF_WAIT_CLASSES,
};

#define LF_BIT(number) (1U << (number))

#define LF_UNREPORTED_CLASSES (LF_BIT(LF_WAIT_CLASSES) - LF_BIT(LF_CLASSES))
#define LF_FLOCK_CLASSES (LF_BIT(LF_FLOCK_READ) | LF_BIT(LF_FLOCK_WRITE))
#define LF_FUTEX_CLASSES (LF_BIT(LF_FUTEX_READ) | LF_BIT(LF_FUTEX_WRITE) | LF_BIT(LF_FUTEX_UNSURE))

// What a function does to the lock in its first argument, and so where its hook goes.
enum lf_action {
  LF_ENTER,         // Counts from entry: the owner word tells when it is held, or the call is the hold.
  LF_TAKE,          // Held on return,
  LF_TAKE_IF_ZERO,  // if it returns 0,
  LF_TAKE_IF_TRUE,  // or if it does not.
  LF_DROP,          // Released from entry.
  LF_LEAVE,         // Released on return.
  LF_USE,           // Evidence only, with no hook.
  LF_USE_SECOND,    // The same, for its second argument.
};

// X(function, class, action, takes it with interrupts off, is in every kernel that does not inline it)
// clang-format off
#define LF_LOCK_FUNCTIONS(X) \
  X(mutex_lock,                       MUTEX,           ENTER,        0, 0) \
  X(mutex_lock_nested,                MUTEX,           ENTER,        0, 0) \
  X(_mutex_lock_nest_lock,            MUTEX,           ENTER,        0, 0) \
  X(mutex_lock_io,                    MUTEX,           ENTER,        0, 0) \
  X(mutex_lock_io_nested,             MUTEX,           ENTER,        0, 0) \
  X(mutex_lock_interruptible,         MUTEX,           TAKE_IF_ZERO, 0, 0) \
  X(mutex_lock_interruptible_nested,  MUTEX,           TAKE_IF_ZERO, 0, 0) \
  X(mutex_lock_killable,              MUTEX,           TAKE_IF_ZERO, 0, 0) \
  X(mutex_lock_killable_nested,       MUTEX,           TAKE_IF_ZERO, 0, 0) \
  X(_mutex_lock_killable,             MUTEX,           TAKE_IF_ZERO, 0, 0) \
  X(mutex_trylock,                    MUTEX,           TAKE_IF_TRUE, 0, 0) \
  X(_mutex_trylock_nest_lock,         MUTEX,           TAKE_IF_TRUE, 0, 0) \
  X(ww_mutex_lock,                    MUTEX,           TAKE_IF_ZERO, 0, 0) \
  X(ww_mutex_lock_interruptible,      MUTEX,           TAKE_IF_ZERO, 0, 0) \
  X(ww_mutex_trylock,                 MUTEX,           TAKE_IF_TRUE, 0, 0) \
  X(mutex_unlock,                     MUTEX,           DROP,         0, 1) \
  X(ww_mutex_unlock,                  MUTEX,           DROP,         0, 1) \
  X(mutex_is_locked,                  MUTEX,           USE,          0, 0) \
  X(__mutex_init,                     MUTEX,           USE,          0, 0) \
  X(__mutex_rt_init,                  MUTEX,           USE,          0, 0) \
  X(mutex_init_generic,               MUTEX,           USE,          0, 0) \
  X(atomic_dec_and_mutex_lock,        MUTEX,           USE_SECOND,   0, 0) \
  X(refcount_dec_and_mutex_lock,      MUTEX,           USE_SECOND,   0, 0) \
  X(rt_mutex_lock,                    RT_MUTEX,        ENTER,        0, 0) \
  X(rt_mutex_lock_nested,             RT_MUTEX,        ENTER,        0, 0) \
  X(rt_mutex_lock_interruptible,      RT_MUTEX,        TAKE_IF_ZERO, 0, 0) \
  X(rt_mutex_lock_killable,           RT_MUTEX,        TAKE_IF_ZERO, 0, 0) \
  X(rt_mutex_trylock,                 RT_MUTEX,        TAKE_IF_TRUE, 0, 0) \
  X(rt_mutex_unlock,                  RT_MUTEX,        DROP,         0, 1) \
  X(down_read,                        RWSEM_READ,      TAKE,         0, 0) \
  X(down_read_nested,                 RWSEM_READ,      TAKE,         0, 0) \
  X(down_read_non_owner,              RWSEM_READ,      TAKE,         0, 0) \
  X(down_read_interruptible,          RWSEM_READ,      TAKE_IF_ZERO, 0, 0) \
  X(down_read_killable,               RWSEM_READ,      TAKE_IF_ZERO, 0, 0) \
  X(down_read_killable_nested,        RWSEM_READ,      TAKE_IF_ZERO, 0, 0) \
  X(down_read_trylock,                RWSEM_READ,      TAKE_IF_TRUE, 0, 0) \
  X(downgrade_write,                  RWSEM_READ,      TAKE,         0, 1) \
  X(up_read,                          RWSEM_READ,      DROP,         0, 1) \
  X(up_read_non_owner,                RWSEM_READ,      DROP,         0, 0) \
  X(down_write,                       RWSEM_WRITE,     ENTER,        0, 0) \
  X(down_write_nested,                RWSEM_WRITE,     ENTER,        0, 0) \
  X(_down_write_nest_lock,            RWSEM_WRITE,     ENTER,        0, 0) \
  X(down_write_killable,              RWSEM_WRITE,     TAKE_IF_ZERO, 0, 0) \
  X(down_write_killable_nested,       RWSEM_WRITE,     TAKE_IF_ZERO, 0, 0) \
  X(down_write_trylock,               RWSEM_WRITE,     TAKE_IF_TRUE, 0, 0) \
  X(downgrade_write,                  RWSEM_WRITE,     DROP,         0, 1) \
  X(up_write,                         RWSEM_WRITE,     DROP,         0, 1) \
  X(__init_rwsem,                     RWSEM_WRITE,     USE,          0, 0) \
  X(__percpu_down_read,               PERCPU_READ,     USE,          0, 0) \
  X(percpu_down_write,                PERCPU_WRITE,    TAKE,         0, 0) \
  X(percpu_up_write,                  PERCPU_WRITE,    DROP,         0, 1) \
  X(__percpu_init_rwsem,              PERCPU_WRITE,    USE,          0, 0) \
  X(down,                             SEMAPHORE,       TAKE,         0, 0) \
  X(down_interruptible,               SEMAPHORE,       TAKE_IF_ZERO, 0, 0) \
  X(down_killable,                    SEMAPHORE,       TAKE_IF_ZERO, 0, 0) \
  X(down_timeout,                     SEMAPHORE,       TAKE_IF_ZERO, 0, 0) \
  X(down_trylock,                     SEMAPHORE,       TAKE_IF_ZERO, 0, 0) \
  X(up,                               SEMAPHORE,       DROP,         0, 1) \
  X(_raw_spin_lock,                   SPIN,            TAKE,         0, 0) \
  X(_raw_spin_lock_nested,            SPIN,            TAKE,         0, 0) \
  X(_raw_spin_lock_nest_lock,         SPIN,            TAKE,         0, 0) \
  X(_raw_spin_lock_bh,                SPIN,            TAKE,         0, 1) \
  X(_raw_spin_lock_irq,               SPIN,            TAKE,         1, 1) \
  X(_raw_spin_lock_irq_disable,       SPIN,            TAKE,         1, 0) \
  X(_raw_spin_lock_irqsave,           SPIN,            TAKE,         1, 1) \
  X(_raw_spin_lock_irqsave_nested,    SPIN,            TAKE,         1, 0) \
  X(_raw_spin_trylock,                SPIN,            TAKE_IF_TRUE, 0, 1) \
  X(_raw_spin_trylock_bh,             SPIN,            TAKE_IF_TRUE, 0, 0) \
  X(_raw_spin_unlock,                 SPIN,            DROP,         0, 1) \
  X(_raw_spin_unlock_bh,              SPIN,            DROP,         0, 1) \
  X(_raw_spin_unlock_irq,             SPIN,            DROP,         0, 1) \
  X(_raw_spin_unlock_irq_enable,      SPIN,            DROP,         0, 0) \
  X(_raw_spin_unlock_irqrestore,      SPIN,            DROP,         0, 1) \
  X(queued_spin_lock_slowpath,        SPIN,            USE,          0, 0) \
  X(queued_read_lock_slowpath,        RWLOCK_READ,     USE,          0, 0) \
  X(queued_write_lock_slowpath,       RWLOCK_WRITE,    USE,          0, 0) \
  X(_raw_read_lock,                   RWLOCK_READ,     TAKE,         0, 1) \
  X(_raw_read_lock_bh,                RWLOCK_READ,     TAKE,         0, 1) \
  X(_raw_read_lock_irq,               RWLOCK_READ,     TAKE,         1, 1) \
  X(_raw_read_lock_irqsave,           RWLOCK_READ,     TAKE,         1, 1) \
  X(_raw_read_trylock,                RWLOCK_READ,     TAKE_IF_TRUE, 0, 1) \
  X(_raw_read_unlock,                 RWLOCK_READ,     DROP,         0, 1) \
  X(_raw_read_unlock_bh,              RWLOCK_READ,     DROP,         0, 1) \
  X(_raw_read_unlock_irq,             RWLOCK_READ,     DROP,         0, 1) \
  X(_raw_read_unlock_irqrestore,      RWLOCK_READ,     DROP,         0, 1) \
  X(_raw_write_lock,                  RWLOCK_WRITE,    TAKE,         0, 1) \
  X(_raw_write_lock_nested,           RWLOCK_WRITE,    TAKE,         0, 0) \
  X(_raw_write_lock_bh,               RWLOCK_WRITE,    TAKE,         0, 1) \
  X(_raw_write_lock_irq,              RWLOCK_WRITE,    TAKE,         1, 1) \
  X(_raw_write_lock_irqsave,          RWLOCK_WRITE,    TAKE,         1, 1) \
  X(_raw_write_trylock,               RWLOCK_WRITE,    TAKE_IF_TRUE, 0, 1) \
  X(_raw_write_unlock,                RWLOCK_WRITE,    DROP,         0, 1) \
  X(_raw_write_unlock_bh,             RWLOCK_WRITE,    DROP,         0, 1) \
  X(_raw_write_unlock_irq,            RWLOCK_WRITE,    DROP,         0, 1) \
  X(_raw_write_unlock_irqrestore,     RWLOCK_WRITE,    DROP,         0, 1) \
  X(rt_spin_lock,                     RT_SPIN,         ENTER,        0, 0) \
  X(rt_spin_lock_nested,              RT_SPIN,         ENTER,        0, 0) \
  X(rt_spin_lock_nest_lock,           RT_SPIN,         ENTER,        0, 0) \
  X(rt_spin_trylock,                  RT_SPIN,         TAKE_IF_TRUE, 0, 0) \
  X(rt_spin_trylock_bh,               RT_SPIN,         TAKE_IF_TRUE, 0, 0) \
  X(rt_spin_unlock,                   RT_SPIN,         DROP,         0, 1) \
  X(rt_read_lock,                     RT_RWLOCK_READ,  TAKE,         0, 0) \
  X(rt_read_trylock,                  RT_RWLOCK_READ,  TAKE_IF_TRUE, 0, 0) \
  X(rt_read_unlock,                   RT_RWLOCK_READ,  DROP,         0, 1) \
  X(rt_write_lock,                    RT_RWLOCK_WRITE, ENTER,        0, 0) \
  X(rt_write_lock_nested,             RT_RWLOCK_WRITE, ENTER,        0, 0) \
  X(rt_write_trylock,                 RT_RWLOCK_WRITE, TAKE_IF_TRUE, 0, 0) \
  X(rt_write_unlock,                  RT_RWLOCK_WRITE, DROP,         0, 1) \
  X(__srcu_read_lock,                 SRCU_READ,       TAKE,         0, 1) \
  X(__srcu_read_unlock,               SRCU_READ,       DROP,         0, 1) \
  X(synchronize_srcu,                 SRCU_WRITE,      ENTER,        0, 1) \
  X(synchronize_srcu,                 SRCU_WRITE,      LEAVE,        0, 1) \
  X(synchronize_srcu_expedited,       SRCU_WRITE,      ENTER,        0, 0) \
  X(synchronize_srcu_expedited,       SRCU_WRITE,      LEAVE,        0, 0) \
  X(srcu_barrier,                     SRCU_WRITE,      ENTER,        0, 0) \
  X(srcu_barrier,                     SRCU_WRITE,      LEAVE,        0, 0) \
  X(call_srcu,                        SRCU_WRITE,      USE,          0, 0) \
  X(init_srcu_struct,                 SRCU_WRITE,      USE,          0, 0) \
  X(synchronize_rcu,                  RCU_WRITE,       ENTER,        0, 1) \
  X(synchronize_rcu,                  RCU_WRITE,       LEAVE,        0, 1) \
  X(synchronize_rcu_expedited,        RCU_WRITE,       ENTER,        0, 0) \
  X(synchronize_rcu_expedited,        RCU_WRITE,       LEAVE,        0, 0) \
  X(rcu_barrier,                      RCU_WRITE,       ENTER,        0, 0) \
  X(rcu_barrier,                      RCU_WRITE,       LEAVE,        0, 0)
// clang-format on
