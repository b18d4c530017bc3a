// SPDX-License-Identifier: MIT OR GPL-2.0
// What blame's programs are told, and what they report. Times are those of CLOCK_MONOTONIC, and `tid` alone
// is the kernel's own number for a task.
#pragma once

#include "bpf/abi/activity.h"
#include "bpf/abi/channel.h"
#include "bpf/abi/clock.h"
#include "bpf/abi/tracking.h"
#include "grammar/sample_words.h"

enum {
  LF_MAX_SELECTED = 16,
  LF_BLAME_FRAMES = 64,
  LF_QUEUED_TASKS = 8,
  LF_SIGHTINGS_OF_SPINNER = 3,  // In 8 ticks.
  LF_TOTAL_BITS = 8,
  LF_TOTALS = 1 << LF_TOTAL_BITS,
  LF_IDLE_FUTEX_BITS = 10,
  // In the key of an idle futex, whose low bits are free:
  LF_UNTIL_NEXT_WAIT = 1,
  LF_BEING_CHECKED = 2,  // Its waits are timed, but ticks still pass it over.
  LF_NO_SLOT = 1 << 30   // Of a total that is only reported, once it is done.
};

struct lf_selected {
  struct lf_location where;
  __u64 classes;
};

struct lf_blame_settings {
  __u64 period;       // Of each CPU's timer.
  __u64 slow_period;  // The same while nothing waits.
  __u64 direct_map;   // Through which other tasks' memory is read, or 0.
  __u64 over;         // If not 0, only waits this long are reported, one by one.
  struct lf_selected selected[LF_MAX_SELECTED];
  __u32 selected_count;
  __u32 places;  // The kinds of place that the selected locks are in, as a set of bits.
  __u32 cpu_count;
  __u32 has_contended_release;
  __u32 accounts_for_time;  // Whether to account for all of the target's time.
  __u32 follows_wakers;     // Those of the target if its time is accounted for, and those of holders.
  __u32 wants_user_stacks;
  __u32 times_spins;       // Whether ticks look for spinners.
  __u32 stays_loaded;      // For watch. Then a wait that began before the start counts whole.
  __u32 sums_short_waits;  // Those that are not `over` are added up too.
};

// What both sides write while the programs run.
struct lf_blame_control {
  __u64 started, stopped;
  __u64 hooks_open_waits;  // Only during a session, so that none leaves a wait whose end goes unseen.
  // The programs set these two, and user space clears them to learn whether they still hold.
  __u64 has_waits;      // Something waits, so the timers have to be fast.
  __u64 keeps_history;  // A holder has yet to be named, so it matters what every task does.
  // A sleep is reported if it spans an instant that is a multiple of 2 to this power. User space sets it.
  __u64 instant_bits;
  __u64 lists_after,
      lists_until;  // If not 0, a reading of the clocks has only the sleeps that began between.
  __u64 lost_wait_ns, lost_reports, unclocked_switches;
  // User space sets the classes of spinning lock whose holders hooks or releases name by now.
  __u64 named_spinning_classes;
  __u64 spinlocks_show_waiters;                  // Not in a guest that does not queue them.
  __u64 spinlock_waiting_ns, rwlock_waiting_ns;  // As ticks have seen it.
  __u64 interrupted_spin_ns;  // The part of the target's waits for spinning locks that ticks could interrupt.
  __u64 contended_irq_off_ns;  // For which the target spun for or held a spinlock that others spun for.
  // For watch: when a tick last found a spin, and one that had lasted half of `over`; and who spins often.
  __u64 spun_at, long_spin_at, frequent_spinner;
  // The keys of futexes that user space has found to be no locks.
  __u64 idle_futexes[1 << LF_IDLE_FUTEX_BITS];
};

// As the user knows it.
struct lf_task_id {
  __u64 cgroup;
  __u64 process_started;
  __u32 pid, tid;
  char comm[16], process_comm[16];
  __u64 started;  // A number can go to another task, but not with the same start.
};

// Each report starts with one of these.
enum lf_report {
  LF_ALARM,  // Only wakes the reader.
  LF_WAIT_TOTAL,
  LF_LOCK_SAMPLE,
  LF_RELEASE,
  LF_OFF_CPU_INTERVAL,
  LF_RUNNING_STACK,
  LF_WAITER_STACK,
  LF_SLEEP,
  LF_WAKE_UP,
  LF_CPU_USE,
};

// One task's waits for one lock, in one mode and one system call. Each CPU adds them up in LF_TOTALS slots,
// which user space can read at any time, and reports a slot's last values as it gives the slot to another
// pair.
struct lf_wait_total {
  __u32 report;
  __u32 slot;    // Among those of all CPUs.
  __u32 serial;  // Even, and larger for each new use of the slot. Odd while that changes.
  __u32 tid;
  __u64 count, total, longest;
  __u64 unsampled;  // The part of total for which nobody looked for a holder.
  __u64 end;        // When the latest of these waits ended.
  struct lf_lock_id lock;
  struct lf_task_id waiter;
  struct lf_activity operation;
  __u32 reads;
  __u32 timed_out;  // So a retry may yet make it longer.
};

struct lf_wait_totals {
  struct lf_wait_total slots[LF_TOTALS];
  struct lf_times times;
};

// What a sample may find besides a holder in an lf_task_state.
enum {
  LF_HANDOFF = LF_THROTTLED + 1,  // The next holder has yet to run.
  LF_UNKNOWN_HOLDER,
  LF_NAMED_BY_RELEASE,  // It is held, and an lf_release will tell by whom.
  LF_OWNER_EXITED,
  LF_LOCKED_AT_FORK,
  // Only user space finds these two.
  LF_HELD_FOR_IO,
  LF_CYCLE,  // Its holder is already in the chain.
};

// The surest first.
enum lf_evidence { LF_BY_OWNER, LF_BY_HOOK, LF_BY_RELEASE, LF_BY_WAKE, LF_BY_PEER, LF_BY_STACK };

// What one CPU's timer found of one lock that has waiters.
struct lf_lock_sample {
  __u32 report;
  __u8 finding;
  __u8 evidence;
  __u16 covers_off_cpu;  // This CPU is the one that speaks for the lock's holders that are off the CPU.
  // The holder. With LF_NAMED_BY_RELEASE, the task that the timer interrupted in the kernel, or 0.
  __u32 tid;
  __u32 holders;  // With LF_NAMED_BY_RELEASE, how many releases to expect.
  __u64 time;
  __u64 span;        // The time that it stands for.
  __u64 waiters;     // How many of the target's tasks wait. With none, the sample may still explain a chain.
  __u64 held_since;  // Tells one hold of the lock from the next.
  __u64 switches;    // An off-CPU holder's context switches, to match its lf_off_cpu_interval.
  struct lf_lock_id lock, awaited;
  struct lf_task_id holder;
  __u64 readers;  // With LF_NAMED_BY_RELEASE, how many hold it.
};

// A task has let go of a lock, which an LF_NAMED_BY_RELEASE found held.
struct lf_release {
  __u32 report;
  __u32 tid;
  __u64 time;
  __u64 held_since;
  __u64 is_last;           // If not, other readers still hold it.
  __u64 unreported_until;  // Up to then, it had off-CPU intervals that there was no time to report.
  struct lf_lock_id lock;
  struct lf_task_id holder;
  __u64 work_function;  // If it is a worker of the kernel's.
};

// The cgroups' limits that keep a task back at one time. Each may be 0.
struct lf_throttles {
  __u64 cpu;    // A task_group that has used up its cpu.max.
  __u64 io[2];  // The throtl_grp in which io.max has queued its cgroup's reads, and that for writes.
};

// What a task may be waiting for, or reclaiming for. Its stack tells which of these matters, if any.
struct lf_cause_objects {
  __u64 reclaimed_cgroup;  // A mem_cgroup.
  __u64 own_cgroups;       // Its css_set, for the limits that make a task itself sleep.
  struct lf_throttles throttles;
  // These are of the path that it is looking up, or else of its system call's first argument, taken for a
  // descriptor.
  __u64 super_block;
  __u64 disk;  // If the file is a block device.
  __u8 peer_address[16];
  __u16 peer_family, peer_port;
  __u32 is_of_path;
  __u64 net_namespace;  // The number of one that a worker of the kernel's may be tearing down.
};

struct lf_frames {
  struct lf_activity activity;
  struct lf_cause_objects objects;
  __u32 user_stack;  // 0 from the kernel. User space numbers those that it has unwound.
  __u32 depth;
  __u64 addresses[LF_BLAME_FRAMES];  // Leaf first.
};

// A stretch of time for which a task was off the CPU.
struct lf_off_cpu_interval {
  __u32 report;
  __u32 tid;
  __u64 switches;
  __u64 left;                 // 0 if that was before the history starts.
  __u64 woken;                // 0 if it did not sleep.
  __u64 returned;             // 0 if it has not, and only its stack is wanted.
  __u32 state, woken_state;   // As it left, and as it was woken.
  struct lf_lock_id awaited;  // The address is 0 if it waited for no lock.
  struct lf_frames stack;
};

// It follows the samples of the same task and time.
struct lf_running_stack {
  __u32 report;
  __u32 tid;
  __u64 time;
  struct lf_frames stack;
  __u64 complete_since;  // As in its clock. If it has none, this is 0 and the next is not set.
  struct lf_task_id task;
};

enum { LF_BYTES_AROUND_LOCK = 1536, LF_USER_CHUNK = 1024, LF_USER_CHUNKS = 16 };

// A waiter's stack and the memory around its lock, sent now and then, from which user space names the lock.
// The memory is copied since the object may be gone by the time that this is read. A tick sends only the
// memory.
struct lf_waiter_stack {
  __u32 report;
  __u16 may_be_new;  // The lock had no waiters before, so its memory may have gone to another object.
  __u16 has_bytes;
  __u64 time;
  struct lf_lock_id lock;
  struct lf_task_id waiter;
  struct lf_frames stack;
  __u64 address;                     // Of a file lock, whose `lock` may have only the key of a range.
  __u8 bytes[LF_BYTES_AROUND_LOCK];  // The lock is in their middle.
};

struct lf_user_context {
  __u32 pid, tid;  // 0 if it has no user stack.
  __u64 program;   // Changes when the process calls exec.
  __u64 task, leader, mm;
  __u64 registers[LF_SAVED_REGISTERS];
};

// It may follow an lf_off_cpu_interval, an lf_running_stack or an lf_sleep, in the same report.
struct lf_user_stack {
  struct lf_user_context context;
  __u64 size;
  __u8 bytes[LF_USER_CHUNKS][LF_USER_CHUNK];  // From the chunk that the stack pointer is in.
};

// For a futex, this is in place of the bytes of an lf_waiter_stack.
struct lf_futex_sample {
  __u64 user_address;
  __u32 lock_class;
  __u16 size;  // 0 if the waiter's memory was out of reach.
  __u16 traits;
  __u64 switches;  // The waiter's count in this sleep. 0 if whoever asks will check that it has stayed.
  struct lf_user_context context;
  __u8 stack[LF_BYTES_AROUND_LOCK - 48 - sizeof(struct lf_user_context)];
};

// A holder that has not come back to a CPU.
struct lf_off_cpu_holder {
  struct lf_off_cpu_interval interval;
  struct lf_user_context context;
};

// An off-CPU interval of a task that has a clock. An lf_user_stack follows it, with at most LF_SLEEP_CHUNKS.
struct lf_sleep {
  struct lf_off_cpu_interval interval;  // Its `report` is LF_SLEEP.
  struct lf_task_id task;
  struct lf_channel channel;
  __u64 complete_since;  // As in its clock.
  __u32 kernel_state;
  __u8 is_target;
  __u8 instant_bits;
};

enum { LF_SLEEP_CHUNKS = 8 };

// Who or what has ended a sleep. It comes before that lf_sleep. If a wait for the GIL has timed out, the
// waker is the GIL's owner.
struct lf_wake_up {
  __u32 report;
  __u32 tid;
  __u64 switches;
  __u64 time;
  __u32 context;  // An lf_context. Outside LF_IN_TASK, the waker may only have been interrupted.
  __u16 has_gil_owner;
  __u16 is_by_child;     // Whether the sleeper's process has started the waker's.
  __u64 complete_since;  // As in the waker's clock.
  struct lf_task_id waker;
  struct lf_channel channel;  // The waker's.
  struct lf_frames stack;     // The waker's. It has frames only in a softirq.
};

struct lf_queued_task {
  __u64 started;
  __u32 tid;  // As the user knows it.
  __u32 is_target;
};

// The task that a tick has found on its CPU, while others were queued for that.
struct lf_cpu_use {
  __u32 report;
  __u16 count;
  __u16 is_target;
  __u64 span;
  struct lf_task_id user;
  struct lf_queued_task queued[LF_QUEUED_TASKS];
};

// The part of a task's time that has not been added up yet.
struct lf_open_time {
  struct lf_times times;
  struct lf_sleep sleep;  // Its interval's `returned` is 0 if the task is on a CPU.
  struct lf_user_context context;
};
