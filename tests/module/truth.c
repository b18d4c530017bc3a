// SPDX-License-Identifier: MIT OR GPL-2.0
// Takes locks on command, so that tests know the truth. For throwaway guests only.
//
// A write to /proc/truth runs a script in the writer's context. Its words are:
//   LOCK.OPERATION   see operations.h; sleeping locks stay held after the write returns
//   look=N           runs truth_state_N, which writes truth_watched once
//   spin=N           the same, and then stays in that function for a while
//   work=N           the same, for fifty times as long
//   delay=US, sleep=MS       stays on the CPU, or off it, for that long
//   timed=WORD       runs a word, and adds the times before and after it to /proc/truth_times
//   irq=WORD, softirq=WORD   runs a word in that context
//   failed, succeeded        ends the script with an error unless the last operation did so
//   at=ADDRESS       chooses the kernel's own lock that "chosen" stands for
//   fd=N             chooses the writer's open file whose socket or first folio is to be locked
//   repeat=N         runs the whole script N times
#include <linux/interrupt.h>
#include <linux/irq_work.h>
#include <linux/module.h>
#include <linux/proc_fs.h>

#include "listing.h"
#include "operations.h"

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

struct word {
  enum { HERE, IN_IRQ, IN_SOFTIRQ } context;
  enum { NOTHING, OPERATE, VISIT, EXPECT, DELAY, SLEEP } action;
  bool (*operation)(void);
  unsigned int state;
  long spins;
  bool expected, is_timed;
  unsigned int duration;
};

static struct { u64 before, after; } times[256];
static atomic_t time_count;

// In the order in which the words began. Reading empties it.
static int list_times(struct seq_file* out, void* unused __always_unused) {
  const int count = min_t(int, atomic_read(&time_count), ARRAY_SIZE(times));
  for (int i = 0; i < count; i++) seq_printf(out, "%llu %llu\n", times[i].before, times[i].after);
  if (!seq_has_overflowed(out)) atomic_set(&time_count, 0);  // Else this is called again, with more room.
  return 0;
}

static bool parse_word(const char* text, struct word* word, long* repeats) {
  if (str_has_prefix(text, "irq=") || str_has_prefix(text, "softirq=")) {
    word->context = text[0] == 'i' ? IN_IRQ : IN_SOFTIRQ;
    text = strchr(text, '=') + 1;
  }
  word->is_timed = str_has_prefix(text, "timed=");
  if (word->is_timed) text = strchr(text, '=') + 1;
  if (sscanf(text, "delay=%u", &word->duration) == 1 || sscanf(text, "sleep=%u", &word->duration) == 1) {
    word->action = text[0] == 'd' ? DELAY : SLEEP;
    return true;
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

// msleep() counts jiffies. Those lag while the CPU that keeps time is held up, and it then returns early.
static __always_inline void sleep_at_least(unsigned int milliseconds) {
  const u64 end = ktime_get_ns() + (u64)milliseconds * NSEC_PER_MSEC;
  msleep(milliseconds);
  while (ktime_get_ns() < end) msleep(1);
}

static bool perform(const struct word* word) {
  if (word->action == VISIT) states[word->state](word->spins);
  if (word->action == DELAY) udelay(word->duration);
  if (word->action == SLEEP) sleep_at_least(word->duration);
  return word->action != OPERATE || word->operation();
}

static bool perform_timed(const struct word* word) {
  const unsigned int index = atomic_fetch_inc(&time_count) % ARRAY_SIZE(times);
  bool succeeded;
  times[index].before = ktime_get_mono_fast_ns();
  succeeded = perform(word);
  times[index].after = ktime_get_mono_fast_ns();
  return succeeded;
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
      succeeded = word->is_timed ? perform_timed(word) : perform(word);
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
                 proc_create_single("truth_locks", 0400, NULL, list_locks) &&
                 proc_create_single("truth_times", 0400, NULL, list_times)
             ? 0
             : -ENOMEM;
}

static void __exit stop(void) {
  remove_proc_entry("truth", NULL);
  remove_proc_entry("truth_locks", NULL);
  remove_proc_entry("truth_times", NULL);
  destroy_workqueue(in_order);
  kmem_cache_free(cache, object);
  kmem_cache_destroy(cache);
}

module_init(start);
module_exit(stop);
MODULE_DESCRIPTION("Takes locks on command, for lockfilter's tests");
MODULE_LICENSE("Dual MIT/GPL");
