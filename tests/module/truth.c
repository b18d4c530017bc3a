// SPDX-License-Identifier: MIT OR GPL-2.0
// Takes locks on command, so that tests know the truth. For throwaway guests only.
//
// A write to /proc/truth runs a script in the writer's context. Its words are:
//   LOCK.OPERATION   see the table below; sleeping locks stay held after the write returns
//   look=N           runs truth_state_N, which writes truth_watched once
//   spin=N           the same, and then stays in that function for a while
//   work=N           the same, for fifty times as long
//   irq=WORD, softirq=WORD   runs a word in that context
//   failed, succeeded        ends the script with an error unless the last operation did so
//   at=ADDRESS       chooses the kernel's own lock that "chosen" stands for
//   fd=N             chooses the writer's open file whose socket or first folio is to be locked
//   repeat=N         runs the whole script N times
//
// /proc/truth_locks lists the locks of the reader's process and open files, and of the inodes of those files'
// file systems, as the compiler places them. Each line has an address, a class, and a descriptor or -1.
#include <linux/delay.h>
#include <linux/fdtable.h>
#include <linux/file.h>
#include <linux/interrupt.h>
#include <linux/irq_work.h>
#include <linux/memcontrol.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/pagemap.h>
#include <linux/percpu-rwsem.h>
#include <linux/pipe_fs_i.h>
#include <linux/proc_fs.h>
#include <linux/rcupdate_trace.h>
#include <linux/rtmutex.h>
#include <linux/sched/signal.h>
#include <linux/semaphore.h>
#include <linux/seq_file.h>
#include <linux/slab.h>
#include <linux/srcu.h>
#include <linux/workqueue.h>
#include <linux/ww_mutex.h>
#include <net/af_unix.h>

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
static unsigned long truth_watched;

#define STATE(n)                                               \
  static noinline __noclone void truth_state_##n(long spins) { \
    WRITE_ONCE(truth_watched, n);                              \
    while (spins-- > 0) barrier();                             \
  }
// clang-format off
STATE(0) STATE(1) STATE(2) STATE(3) STATE(4) STATE(5) STATE(6) STATE(7) STATE(8) STATE(9)
static void (*const states[])(long) = {truth_state_0, truth_state_1, truth_state_2, truth_state_3, truth_state_4,
                                       truth_state_5, truth_state_6, truth_state_7, truth_state_8, truth_state_9};
// clang-format on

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

struct word {
  enum { HERE, IN_IRQ, IN_SOFTIRQ } context;
  enum { NOTHING, OPERATE, VISIT, EXPECT } action;
  bool (*operation)(void);
  unsigned int state;
  long spins;
  bool expected;
};

static bool parse_word(const char* text, struct word* word, long* repeats) {
  if (str_has_prefix(text, "irq=") || str_has_prefix(text, "softirq=")) {
    word->context = text[0] == 'i' ? IN_IRQ : IN_SOFTIRQ;
    text = strchr(text, '=') + 1;
  }
  if (!*text || sscanf(text, "repeat=%ld", repeats) == 1) return true;
  if (sscanf(text, "at=%lx", (unsigned long*)&chosen) == 1 || sscanf(text, "fd=%d", &chosen_descriptor) == 1)
    return true;
  if (sscanf(text, "look=%u", &word->state) == 1 || sscanf(text, "spin=%u", &word->state) == 1 ||
      sscanf(text, "work=%u", &word->state) == 1) {
    word->action = VISIT;
    word->spins = text[0] == 'l' ? 0 : text[0] == 's' ? 20000 : 1000000;
    return word->state < ARRAY_SIZE(states);
  }
  word->action = EXPECT;
  word->expected = strcmp(text, "succeeded") == 0;
  if (word->expected || strcmp(text, "failed") == 0) return true;
  word->action = OPERATE;
  for (size_t i = 0; i < ARRAY_SIZE(operations); i++) {
    if (strcmp(text, operations[i].name) == 0) word->operation = operations[i].run;
  }
  return word->operation != NULL;
}

static bool perform(const struct word* word) {
  if (word->action == VISIT) states[word->state](word->spins);
  return word->action != OPERATE || word->operation();
}

static const struct word* deferred;

static void perform_deferred(void) {
  perform(deferred);
  smp_store_release(&deferred, NULL);
}
static void on_irq(struct irq_work* work __always_unused) { perform_deferred(); }
static void on_softirq(struct tasklet_struct* tasklet __always_unused) { perform_deferred(); }
static struct irq_work interrupt = IRQ_WORK_INIT_HARD(on_irq);
static DECLARE_TASKLET(softirq, on_softirq);

static void defer(const struct word* word) {
  deferred = word;
  if (word->context == IN_IRQ) {
    irq_work_queue(&interrupt);
  } else {
    local_bh_disable();
    tasklet_schedule(&softirq);
    local_bh_enable();
  }
  while (smp_load_acquire(&deferred)) cond_resched();
}

// Runs on after a failed expectation, so that the script still drops its locks.
static int run(const struct word* words, size_t count) {
  bool succeeded = true;
  int error = 0;
  for (const struct word* word = words; word < words + count; word++) {
    if (word->action == EXPECT) {
      if (succeeded != word->expected) error = -EDOM;
    } else if (word->context == HERE) {
      succeeded = perform(word);
    } else {
      defer(word);
    }
  }
  return error;
}

static ssize_t write_script(struct file* file __always_unused, const char __user* buffer, size_t size,
                            loff_t* position __always_unused) {
  enum { MOST_WORDS = 64 };
  char* text = memdup_user_nul(buffer, size);
  if (IS_ERR(text)) return PTR_ERR(text);
  struct word* words = kcalloc(MOST_WORDS, sizeof *words, GFP_KERNEL);
  int error = words ? 0 : -ENOMEM;
  size_t count = 0;
  long repeats = 1;
  for (char* rest = text; rest && !error; count++) {
    if (count == MOST_WORDS || !parse_word(strsep(&rest, " \n"), &words[count], &repeats)) error = -EINVAL;
  }
  for (long i = 0; i < repeats && !error && (i == 0 || !signal_pending(current)); i++) {
    error = run(words, count);
    if (repeats > 1) cond_resched();
  }
  kfree(words);
  kfree(text);
  return error ? error : size;
}

// As a stream, since a write to any other file of a threaded process holds a mutex on its position.
static const struct proc_ops script_file = {.proc_open = stream_open, .proc_write = write_script};

#define LIST(type, object, member) \
  seq_printf(out, "%px " #type "::" #member " %d\n", &((struct type*)(object))->member, descriptor)

static void list_inode(struct seq_file* out, struct inode* inode, int descriptor) {
  LIST(inode, inode, i_rwsem);
  LIST(inode, inode, i_lock);
  LIST(address_space, &inode->i_data, i_mmap_rwsem);
  LIST(address_space, &inode->i_data, invalidate_lock);
  LIST(address_space, &inode->i_data, i_pages.xa_lock);
}

static void list_file_system(struct seq_file* out, struct super_block* super_block, int descriptor) {
  struct inode* inode;
  LIST(super_block, super_block, s_umount);
  LIST(super_block, super_block, s_vfs_rename_mutex);
  LIST(super_block, super_block, s_inode_list_lock);
  LIST(super_block, super_block, s_writers.rw_sem[1]);
  spin_lock(&super_block->s_inode_list_lock);
  list_for_each_entry(inode, &super_block->s_inodes, i_sb_list) list_inode(out, inode, -1);
  spin_unlock(&super_block->s_inode_list_lock);
}

static void list_file(struct seq_file* out, struct file* file, int descriptor) {
  struct inode* inode = file_inode(file);
  const struct socket* socket = sock_from_file(file);
  LIST(file, file, f_lock);
  if (socket) {
    LIST(sock, socket->sk, sk_lock.slock);
    LIST(sock, socket->sk, sk_callback_lock);
    if (socket->sk->sk_family == AF_UNIX) LIST(unix_sock, socket->sk, iolock);
  } else if (S_ISFIFO(inode->i_mode)) {
    LIST(pipe_inode_info, file->private_data, mutex);
  } else if (S_ISREG(inode->i_mode) || S_ISDIR(inode->i_mode)) {
    LIST(file, file, f_pos_lock);
    LIST(dentry, file->f_path.dentry, d_lockref.lock);
    list_inode(out, inode, descriptor);
    if (file->f_path.dentry == inode->i_sb->s_root) list_file_system(out, inode->i_sb, descriptor);
  }
}

static int list_locks(struct seq_file* out, void* unused __always_unused) {
  const unsigned long stack = current->mm->start_stack;
  int descriptor = -1;
  LIST(mm_struct, current->mm, mmap_lock);
  LIST(mm_struct, current->mm, page_table_lock);
  LIST(signal_struct, current->signal, exec_update_lock);
  LIST(sighand_struct, current->sighand, siglock);
  LIST(files_struct, current->files, file_lock);
  LIST(task_struct, current, alloc_lock);
  LIST(zone, &NODE_DATA(0)->node_zones[ZONE_DMA32], lock);
  LIST(lruvec, &mem_cgroup_from_task(current)->nodeinfo[0]->lruvec, lru_lock);
  seq_printf(out, "%px ptl -1\n", pte_lockptr(current->mm, pmd_off(current->mm, stack)));
  seq_printf(out, "%px unknown -1\n", &object->mutex);

  for (descriptor = 3; descriptor < files_fdtable(current->files)->max_fds; descriptor++) {
    struct file* file = fget(descriptor);
    if (!file) continue;
    if (file != out->file) list_file(out, file, descriptor);
    fput(file);
  }
  return 0;
}

// Having a constructor also keeps the cache from being merged with others.
static void construct(void* memory) {
  struct object* fresh = memory;
  mutex_init(&fresh->mutex);
  spin_lock_init(&fresh->spin);
}

static int __init start(void) {
  ww_mutex_init(&ww_a, &wound_wait);
  for (size_t i = 0; i < ARRAY_SIZE(many); i++) mutex_init(&many[i]);
  cache = kmem_cache_create("truth_objects", sizeof *object, 0, 0, construct);
  object = cache ? kmem_cache_alloc(cache, GFP_KERNEL) : NULL;
  in_order = alloc_ordered_workqueue("truth", 0);
  return object && in_order && proc_create("truth", 0200, NULL, &script_file) &&
                 proc_create_single("truth_locks", 0400, NULL, list_locks)
             ? 0
             : -ENOMEM;
}

static void __exit stop(void) {
  remove_proc_entry("truth", NULL);
  remove_proc_entry("truth_locks", NULL);
  destroy_workqueue(in_order);
  kmem_cache_free(cache, object);
  kmem_cache_destroy(cache);
}

module_init(start);
module_exit(stop);
MODULE_DESCRIPTION("Takes locks on command, for lockfilter's tests");
MODULE_LICENSE("Dual MIT/GPL");
