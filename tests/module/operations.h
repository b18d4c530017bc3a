// SPDX-License-Identifier: MIT OR GPL-2.0
// The module's locks, and all that a script can do with them.
#pragma once

#include <linux/delay.h>
#include <linux/fdtable.h>
#include <linux/file.h>
#include <linux/mm.h>
#include <linux/net.h>
#include <linux/pagemap.h>
#include <linux/percpu-rwsem.h>
#include <linux/rcupdate_trace.h>
#include <linux/rtmutex.h>
#include <linux/sched/signal.h>
#include <linux/semaphore.h>
#include <linux/slab.h>
#include <linux/srcu.h>
#include <linux/workqueue.h>
#include <linux/ww_mutex.h>
#include <net/sock.h>

// No name here tells its kind, so only call sites can.
static DEFINE_MUTEX(mutex_a);
static DEFINE_MUTEX(mutex_b);
static DEFINE_RT_MUTEX(rt_a);
static DECLARE_RWSEM(rwsem_a);
static DECLARE_RWSEM(rwsem_b);
DEFINE_STATIC_PERCPU_RWSEM(percpu_a);
static struct semaphore semaphore_a = __SEMAPHORE_INITIALIZER(semaphore_a, 1);
static DEFINE_SPINLOCK(spin_a);
static DEFINE_SPINLOCK(spin_b);
static DEFINE_SPINLOCK(irq_a);
static DEFINE_RAW_SPINLOCK(raw_a);
static DEFINE_RWLOCK(rwlock_a);
DEFINE_STATIC_SRCU(srcu_a);
static DEFINE_WW_CLASS(wound_wait);
static struct ww_mutex ww_a;
static struct ww_acquire_ctx ww_context;
static struct mutex many[20];

static struct kmem_cache* cache;
static struct object {
  long before;
  struct mutex mutex;
  spinlock_t spin;
} * object;

static void* chosen;
static int srcu_index;

// Makes interruptible and killable waits fail at once.
static void pretend_killed(bool killed) {
  (killed ? sigaddset : sigdelset)(&current->pending.signal, SIGKILL);
  (killed ? set_tsk_thread_flag : clear_tsk_thread_flag)(current, TIF_SIGPENDING);
}

static void lock_many(bool take) {
  for (size_t i = 0; i < ARRAY_SIZE(many); i++) {
    take ? mutex_lock(&many[i]) : mutex_unlock(&many[ARRAY_SIZE(many) - 1 - i]);
  }
}

// A hang lasts until task.free, or a signal.
static DECLARE_WAIT_QUEUE_HEAD(hung_tasks);
static unsigned long freeings;

static noinline void hang(void) {
  const unsigned long before = READ_ONCE(freeings);
  wait_event_interruptible(hung_tasks, READ_ONCE(freeings) != before);
}

static void free_hung_tasks(void) {
  WRITE_ONCE(freeings, freeings + 1);
  wake_up_all(&hung_tasks);
}

// Or until just before the kernel would complain.
static void spin_until_freed(void) {
  const unsigned long before = READ_ONCE(freeings), deadline = jiffies + 18 * HZ;
  while (READ_ONCE(freeings) == before && time_before(jiffies, deadline)) cpu_relax();
}

// As the kernel's own readers do, this takes the lock and lets go of it in one function.
static __always_inline void read_while_hung(struct rw_semaphore* lock) {
  down_read(lock);
  hang();
  up_read(lock);
}

static int chosen_descriptor;

static noinline void nap(void) { msleep(40); }

static __always_inline bool hold_socket(void (*meanwhile)(void)) {
  int error;
  struct socket* socket = sockfd_lookup(chosen_descriptor, &error);
  if (!socket) return false;
  struct sock* sock = socket->sk;
  lock_sock(sock);
  meanwhile();
  release_sock(sock);
  sockfd_put(socket);
  return true;
}

static __always_inline bool hold_folio(void (*meanwhile)(void)) {
  struct file* file = fget(chosen_descriptor);
  struct page* page = file ? find_lock_page(file->f_mapping, 0) : NULL;
  if (file) fput(file);
  if (!page) return false;
  meanwhile();
  unlock_page(page);
  put_page(page);
  return true;
}

static void pass_mutex_a(struct work_struct* item __always_unused) {
  mutex_lock(&mutex_a);
  mutex_unlock(&mutex_a);
}
static DECLARE_WORK(first_item, pass_mutex_a);
static DECLARE_WORK(second_item, pass_mutex_a);
static struct workqueue_struct* in_order;

// A barrier returns at once unless a callback is pending.
static struct rcu_head callback;
static void do_nothing(struct rcu_head* head __always_unused) {}

static struct mm_struct* parent_mm(void) { return current->real_parent->mm; }
static spinlock_t* a_zone_lock(void) { return &NODE_DATA(0)->node_zones[ZONE_DMA32].lock; }

// X(lock, operation, an expression that is true on success)
#define DO(statement) \
  ({                  \
    statement;        \
    true;             \
  })
// clang-format off
#define MUTEX(X, name, lock) \
  X(name, take,          DO(mutex_lock(lock))) \
  X(name, try,           mutex_trylock(lock)) \
  X(name, interruptible, !mutex_lock_interruptible(lock)) \
  X(name, killable,      !mutex_lock_killable(lock)) \
  X(name, drop,          DO(mutex_unlock(lock)))
#define RWSEM(X, name) \
  X(name, read,           DO(down_read(&(name)))) \
  X(name, try_read,       down_read_trylock(&(name))) \
  X(name, killable_read,  !down_read_killable(&(name))) \
  X(name, end_read,       DO(up_read(&(name)))) \
  X(name, write,          DO(down_write(&(name)))) \
  X(name, try_write,      down_write_trylock(&(name))) \
  X(name, killable_write, !down_write_killable(&(name))) \
  X(name, downgrade,      DO(downgrade_write(&(name)))) \
  X(name, hung_read,      DO(read_while_hung(&(name)))) \
  X(name, end_write,      DO(up_write(&(name))))
#define SPIN(X, name, lock) \
  X(name, take,    DO(spin_lock(lock))) \
  X(name, try,     spin_trylock(lock)) \
  X(name, drop,    DO(spin_unlock(lock))) \
  X(name, take_bh, DO(spin_lock_bh(lock))) \
  X(name, drop_bh, DO(spin_unlock_bh(lock)))
#define SPIN_IRQ(X, name, lock) \
  X(name, take, DO(spin_lock_irq(lock))) \
  X(name, drop, DO(spin_unlock_irq(lock)))
#define MMAP(X, name, mm) \
  X(name, read,      DO(mmap_read_lock(mm))) \
  X(name, end_read,  DO(mmap_read_unlock(mm))) \
  X(name, write,     DO(mmap_write_lock(mm))) \
  X(name, downgrade, DO(mmap_write_downgrade(mm))) \
  X(name, end_write, DO(mmap_write_unlock(mm)))
#define OPERATIONS(X) \
  MUTEX(X, mutex_a, &mutex_a) MUTEX(X, mutex_b, &mutex_b) MUTEX(X, slab_mutex, &object->mutex) \
  RWSEM(X, rwsem_a) RWSEM(X, rwsem_b) \
  SPIN(X, spin_a, &spin_a) SPIN(X, spin_b, &spin_b) SPIN(X, slab_spin, &object->spin) \
  SPIN(X, file_lock, &current->files->file_lock) \
  SPIN_IRQ(X, irq_a, &irq_a) SPIN_IRQ(X, siglock, &current->sighand->siglock) SPIN_IRQ(X, zone, a_zone_lock()) \
  MMAP(X, mmap, current->mm) MMAP(X, parent_mmap, parent_mm()) \
  X(many,        take,          DO(lock_many(true))) \
  X(many,        drop,          DO(lock_many(false))) \
  X(ww_a,        take,          (ww_acquire_init(&ww_context, &wound_wait), !ww_mutex_lock(&ww_a, &ww_context))) \
  X(ww_a,        drop,          DO(ww_mutex_unlock(&ww_a))) \
  X(rt_a,        take,          DO(rt_mutex_lock(&rt_a))) \
  X(rt_a,        try,           rt_mutex_trylock(&rt_a)) \
  X(rt_a,        drop,          DO(rt_mutex_unlock(&rt_a))) \
  X(raw_a,       take,          DO(raw_spin_lock(&raw_a))) \
  X(raw_a,       try,           raw_spin_trylock(&raw_a)) \
  X(raw_a,       drop,          DO(raw_spin_unlock(&raw_a))) \
  X(rwlock_a,    read,          DO(read_lock(&rwlock_a))) \
  X(rwlock_a,    end_read,      DO(read_unlock(&rwlock_a))) \
  X(rwlock_a,    write,         DO(write_lock(&rwlock_a))) \
  X(rwlock_a,    try_write,     write_trylock(&rwlock_a)) \
  X(rwlock_a,    end_write,     DO(write_unlock(&rwlock_a))) \
  X(percpu_a,    read,          DO(percpu_down_read(&percpu_a))) \
  X(percpu_a,    end_read,      DO(percpu_up_read(&percpu_a))) \
  X(percpu_a,    write,         DO(percpu_down_write(&percpu_a))) \
  X(percpu_a,    end_write,     DO(percpu_up_write(&percpu_a))) \
  X(semaphore_a, take,          DO(down(&semaphore_a))) \
  X(semaphore_a, try,           !down_trylock(&semaphore_a)) \
  X(semaphore_a, interruptible, !down_interruptible(&semaphore_a)) \
  X(semaphore_a, timeout,       !down_timeout(&semaphore_a, 1)) \
  X(semaphore_a, drop,          DO(up(&semaphore_a))) \
  X(srcu_a,      read,          DO(srcu_index = srcu_read_lock(&srcu_a))) \
  X(srcu_a,      end_read,      DO(srcu_read_unlock(&srcu_a, srcu_index))) \
  X(srcu_a,      wait,          DO(synchronize_srcu(&srcu_a))) \
  X(srcu_a,      flush,         DO(call_srcu(&srcu_a, &callback, do_nothing); srcu_barrier(&srcu_a))) \
  X(rcu,         flush,         DO(call_rcu(&callback, do_nothing); rcu_barrier())) \
  X(rcu,         read,          DO(rcu_read_lock())) \
  X(rcu,         end_read,      DO(rcu_read_unlock())) \
  X(rcu,         wait,          DO(synchronize_rcu())) \
  X(rcu_trace,   read,          DO(rcu_read_lock_trace())) \
  X(rcu_trace,   end_read,      DO(rcu_read_unlock_trace())) \
  X(chosen,      mutex,         DO(mutex_lock(chosen))) \
  X(chosen,      end_mutex,     DO(mutex_unlock(chosen))) \
  X(chosen,      rwsem,         DO(down_write(chosen))) \
  X(chosen,      end_rwsem,     DO(up_write(chosen))) \
  X(chosen,      read,          DO(down_read(chosen))) \
  X(chosen,      end_read,      DO(up_read(chosen))) \
  X(chosen,      hung_read,     DO(read_while_hung(chosen))) \
  X(chosen,      spin,          DO(spin_lock(chosen))) \
  X(chosen,      end_spin,      DO(spin_unlock(chosen))) \
  X(chosen,      percpu,        DO(percpu_down_write(chosen))) \
  X(chosen,      end_percpu,    DO(percpu_up_write(chosen))) \
  X(chosen,      semaphore,     DO(down(chosen))) \
  X(chosen,      end_semaphore, DO(up(chosen))) \
  X(socket,      nap,           hold_socket(nap)) \
  X(socket,      hang,          hold_socket(hang)) \
  X(folio,       nap,           hold_folio(nap)) \
  X(folio,       hang,          hold_folio(hang)) \
  X(work,        queue,         (queue_work(in_order, &first_item), queue_work(in_order, &second_item))) \
  X(work,        flush_first,   flush_work(&first_item)) \
  X(work,        flush_second,  flush_work(&second_item)) \
  X(work,        flush_all,     DO(flush_workqueue(in_order))) \
  X(task,        hang,          DO(hang())) \
  X(task,        loop,          DO(spin_until_freed())) \
  X(task,        free,          DO(free_hung_tasks())) \
  X(task,        doom,          DO(pretend_killed(true))) \
  X(task,        spare,         DO(pretend_killed(false))) \
  X(task,        nap,           DO(schedule_timeout_uninterruptible(1)))
// clang-format on

#define DEFINE_OPERATION(lock, operation, expression) \
  static noinline bool lock##_##operation(void) { return expression; }
OPERATIONS(DEFINE_OPERATION)

static const struct {
  const char* name;
  bool (*run)(void);
} operations[] = {
#define LIST_OPERATION(lock, operation, expression) {#lock "." #operation, lock##_##operation},
    OPERATIONS(LIST_OPERATION)};
