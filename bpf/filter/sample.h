// SPDX-License-Identifier: MIT OR GPL-2.0
// Fills in the words of a sample that the filter reads, and only those.
#pragma once

#include <linux/perf_event.h>

#include "bpf/abi/program.h"
#include "bpf/kernel/activity.h"
#include "bpf/kernel/machine.h"
#include "bpf/kernel/spins.h"
#include "bpf/track/state.h"

const volatile struct lf_program lf_program SEC(LF_PROGRAM_SECTION) = {};

extern void* bpf_cast_to_kern_ctx(void*) __ksym __weak;

enum { LF_CLOCK_BOOTTIME = 7, LF_SOFTWARE_EVENT = 1 };

LF_INLINE void lf_describe_context(struct lf_sample* sample) {
  const int context = sample->in_user_mode ? LF_IN_TASK : lf_context(sample->interrupted);
  if (context == LF_UNKNOWN_CONTEXT) sample->unknown_words |= LF_BIT(LF_CONTEXT);
  sample->words[LF_CONTEXT] = context;
}

LF_INLINE __u64 lf_current_pid_tid(void) {
  if (!lf_machine.pid_namespace.address) return bpf_get_current_pid_tgid();
  const __u64 task = bpf_get_current_task();
  return lf_process_number_in(task, &lf_machine.pid_namespace) << 32 |
         lf_number_in(task, &lf_machine.pid_namespace);
}

// The filter's names are those of the 64-bit calls.
__noinline int lf_describe_activity(struct lf_sample* sample, __u64 task) {
  if (!sample) return 0;
  if (lf_program.words & LF_BIT(LF_RECLAIM)) sample->words[LF_RECLAIM] = lf_reclaim_of(task);
  if (!(lf_program.words & LF_BIT(LF_SYSCALL))) return 0;
  const struct lf_activity operation = lf_operation_of(task);
  sample->words[LF_SYSCALL] = operation.flags & LF_IN_SYSCALL ? operation.syscall : LF_NO_SYSCALL;
  if (operation.flags & LF_IN_32_BIT_SYSCALL) sample->unknown_words |= LF_BIT(LF_SYSCALL);
  return 0;
}

LF_INLINE void lf_describe_task_words(struct lf_sample* sample, const __u32 wanted) {
  if (wanted & LF_BIT(LF_PID_TID)) sample->words[LF_PID_TID] = lf_current_pid_tid();
  if (wanted & LF_BIT(LF_CPU)) sample->words[LF_CPU] = bpf_get_smp_processor_id();
  if (!(wanted & LF_TASK_WORDS & ~(LF_BIT(LF_PID_TID) | LF_BIT(LF_CPU)))) return;
  if (wanted & (LF_BIT(LF_SYSCALL) | LF_BIT(LF_RECLAIM)))
    lf_describe_activity(sample, bpf_get_current_task());
  if (wanted & LF_BIT(LF_GID_UID)) sample->words[LF_GID_UID] = bpf_get_current_uid_gid();
  if (wanted & LF_BIT(LF_CGROUP)) sample->words[LF_CGROUP] = bpf_get_current_cgroup_id();
  if (wanted & LF_BIT(LF_COMM)) sample->words[LF_COMM] = lf_comm_of(bpf_get_current_task());
  if (wanted & LF_BIT(LF_CONTEXT)) lf_describe_context(sample);
}

// The words that need no event. The sample's flags must be set.
LF_INLINE void lf_describe_task(struct lf_sample* sample) {
  lf_describe_task_words(sample, lf_program.words);
}

// The prepared sample mostly has these already, and a helper call costs more than all the rest.
LF_INLINE __u64 lf_pid_tid_of(const struct bpf_perf_event_data_kern* context) {
  const struct perf_sample_data* data = context->data;
  const int has_ours = (data->sample_flags & PERF_SAMPLE_TID) && !lf_machine.pid_namespace.address &&
                       context->event->ns->level == 0;
  return has_ours && data->tid_entry.tid != ~0U ? (__u64)data->tid_entry.pid << 32 | data->tid_entry.tid
                                                : lf_current_pid_tid();
}

// Since 6.2 the verifier allows direct loads, which are far quicker than calls.
#define LF_READ(direct, pointer, member) ((direct) ? (pointer)->member : BPF_CORE_READ(pointer, member))

// The words that only the kernel's own view of the context has.
LF_INLINE void lf_describe_data(const struct bpf_perf_event_data_kern* context, struct lf_sample* sample,
                                const int direct) {
  const __u32 wanted = lf_program.words;
  const struct perf_sample_data* data = LF_READ(direct, context, data);
  const struct perf_event* event = LF_READ(direct, context, event);
  // Before 6.3 only the PMU's driver has filled anything in. The kernel adds these defaults later.
  const __u64 filled = direct ? ~0ULL : BPF_CORE_READ(data, sample_flags);
  if (wanted & LF_BIT(LF_WEIGHT)) {
    sample->words[LF_WEIGHT] = filled & PERF_SAMPLE_WEIGHT_TYPE ? LF_READ(direct, data, weight.full) : 0;
  }
  if (wanted & LF_BIT(LF_TXN))
    sample->words[LF_TXN] = filled & PERF_SAMPLE_TRANSACTION ? LF_READ(direct, data, txn) : 0;
  if (wanted & (LF_BIT(LF_DATA_SOURCE) | LF_BIT(LF_SNOOP))) {
    const __u64 not_available = PERF_MEM_S(OP, NA) | PERF_MEM_S(LVL, NA) | PERF_MEM_S(SNOOP, NA) |
                                PERF_MEM_S(LOCK, NA) | PERF_MEM_S(TLB, NA);
    const __u64 source = filled & PERF_SAMPLE_DATA_SRC ? LF_READ(direct, data, data_src.val) : not_available;
    sample->words[LF_DATA_SOURCE] = source;
    sample->words[LF_SNOOP] = (source >> PERF_MEM_SNOOP_SHIFT & 0x1f) | (source >> PERF_MEM_SNOOPX_SHIFT & 3)
                                                                            << 5;
  }
  if (wanted & LF_BIT(LF_TIME)) {
    if (filled & PERF_SAMPLE_TIME) {
      sample->words[LF_TIME] = LF_READ(direct, data, time);
    } else {
      const int since_boot = BPF_CORE_READ(event, attr.clockid) == LF_CLOCK_BOOTTIME;
      sample->words[LF_TIME] = since_boot ? bpf_ktime_get_boot_ns() : bpf_ktime_get_ns();
    }
  }
  if (wanted & LF_BIT(LF_ID)) {
    const struct perf_event* parent = LF_READ(direct, event, parent);
    sample->words[LF_ID] = parent ? LF_READ(direct, parent, id) : LF_READ(direct, event, id);
  }
  if (wanted & LF_BIT(LF_PHYS_ADDR)) sample->words[LF_PHYS_ADDR] = LF_READ(direct, data, phys_addr);
  if (wanted & LF_BIT(LF_CODE_PAGE_SIZE))
    sample->words[LF_CODE_PAGE_SIZE] = LF_READ(direct, data, code_page_size);
  if (wanted & LF_BIT(LF_DATA_PAGE_SIZE))
    sample->words[LF_DATA_PAGE_SIZE] = LF_READ(direct, data, data_page_size);

  if (!lf_program.needs_event_type) return;
  // The clocks' type varies with the kernel, so they are told from the PMU's events by a flag.
  const __u32 type = LF_READ(direct, event, attr.type);
  const int is_clock = (LF_READ(direct, event, event_caps) & LF_SOFTWARE_EVENT) &&
                       type != PERF_TYPE_BREAKPOINT &&
                       LF_READ(direct, event, attr.config) <= PERF_COUNT_SW_TASK_CLOCK;
  sample->interrupted = is_clock || type != PERF_TYPE_SOFTWARE;
  // Breakpoints and other software events are each dispatched in a read section of their own.
  const int is_pmu = type != PERF_TYPE_SOFTWARE && type != PERF_TYPE_BREAKPOINT;
  sample->own_rcu_levels = is_clock ? 1 : is_pmu ? LF_RCU_LEVELS_OF_PMU : 2;
}

LF_INLINE int lf_looks_for_spins(void) { return lf_watches.spins.functions[LF_OSQ_LOCK].begin != 0; }

// Returns whether the task spins for a lock.
__noinline int lf_note_spin(__u64 registers) {
  struct lf_cpu* cpu = lf_looks_for_spins() ? lf_this_cpu() : 0;
  if (!cpu) return 0;
  const __u32 lock_class = lf_class_spun_for(&lf_watches.spins, registers);
  const __u64 lock = lf_lock_spun_for(lock_class, registers);
  if (!lock) return 0;
  cpu->spun_for = lf_key(lock_class, lock);
  __u64* known = &lf_shared.spun_rwsems[lf_hash(lock, LF_SPUN_BITS)];
  if (lock_class == LF_RWSEM_WRITE && *known != lock) *known = lock;
  return 1;
}

// All of a sample from a perf_event program's context.
LF_INLINE void lf_describe_overflow(struct bpf_perf_event_data* context, struct lf_sample* sample) {
  const __u32 wanted = lf_program.words;
  if (wanted & LF_BIT(LF_IP)) sample->words[LF_IP] = LF_IP_IN(context->regs);
  if (wanted & LF_BIT(LF_PERIOD)) sample->words[LF_PERIOD] = context->sample_period;
  if (wanted & LF_BIT(LF_ADDR)) sample->words[LF_ADDR] = context->addr;
  if (lf_program.classes || lf_program.needs_event_type)
    sample->in_user_mode = LF_IS_USER_MODE(context->regs);
  if (lf_looks_for_spins() && !LF_IS_USER_MODE(context->regs))
    sample->spins = lf_note_spin(lf_registers_of(context)) != 0;
  if (!lf_machine.prepares_samples) {
    if ((wanted & LF_DATA_WORDS) || lf_program.needs_event_type) lf_describe_data((void*)context, sample, 0);
    if (wanted & LF_BIT(LF_PID_TID)) sample->words[LF_PID_TID] = lf_current_pid_tid();
  } else {
    const struct bpf_perf_event_data_kern* kernel_context = bpf_cast_to_kern_ctx(context);
    if ((wanted & LF_DATA_WORDS) || lf_program.needs_event_type) lf_describe_data(kernel_context, sample, 1);
    if (wanted & LF_BIT(LF_PID_TID)) sample->words[LF_PID_TID] = lf_pid_tid_of(kernel_context);
  }
  lf_describe_task_words(sample, wanted & ~LF_BIT(LF_PID_TID));
}
