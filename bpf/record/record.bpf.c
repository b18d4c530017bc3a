// SPDX-License-Identifier: MIT OR GPL-2.0
// Sends the recorder each sample for which the filter is true, and each off-CPU interval that starts
// while it is. The kernel adds the stack as it writes to the ring, so a dropped sample costs none.
#include "bpf/record/rings.h"
#include "bpf/record/run_clocks.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

enum { LF_MAX_TRACE_RECORD = 8192 };  // The kernel's limit.

// For each CPU, since the evaluator leaves little of the stack. The kernel never runs a perf_event or
// tracepoint program inside another, so those share their parts. They can interrupt a context switch. In 7.3
// they can also run while the program on system calls is interrupted or preempted, so that has a whole one to
// itself.
struct lf_scratch {
  __u64 since_sample[LF_MAX_EVENTS];  // A tracepoint's count.
  struct lf_sample sample, switch_sample;
  struct lf_kept kept;
  __u8 trace_record[LF_MAX_TRACE_RECORD];
};

enum lf_scratch_user { LF_OTHER_PROGRAMS, LF_SYSCALL_PROGRAM, LF_SCRATCH_USERS };

struct {
  __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
  __uint(max_entries, LF_SCRATCH_USERS);
  __type(key, __u32);
  __type(value, struct lf_scratch);
} lf_scratch SEC(".maps");

LF_INLINE struct lf_scratch* lf_get_scratch(__u32 user) { return bpf_map_lookup_elem(&lf_scratch, &user); }

LF_INLINE struct lf_sample* lf_cleared(struct lf_sample* sample, __u8 own_rcu_levels) {
  __builtin_memset(sample, 0, sizeof *sample);
  sample->own_rcu_levels = own_rcu_levels;
  return sample;
}

SEC("?perf_event")
int lf_record_overflow(struct bpf_perf_event_data* context) {
  struct lf_recording* recording = lf_get_recording();
  struct lf_scratch* scratch = lf_get_scratch(LF_OTHER_PROGRAMS);
  if (!recording || !scratch) return 0;
  // An inherited event loses its BPF cookie but not its attr, so an unused member there numbers it.
  const struct perf_event* event = BPF_CORE_READ((struct bpf_perf_event_data_kern*)context, event);
  const __u32 index = BPF_CORE_READ(event, attr.sig_data) % LF_MAX_EVENTS;
  if (BPF_CORE_READ(event, hw.interrupts) == ~0ULL) __sync_fetch_and_add(&recording->throttled, 1);
  const volatile struct lf_event* settings = &lf_settings.events[index];
  __u64 period = context->sample_period;
  if (settings->cycles_in_a_ms) {
    period = lf_time_of_cycles(index, period);
    if (LF_IS_USER_MODE(context->regs) ? settings->excludes_user : settings->excludes_kernel) return 0;
  }
  if (!lf_is_wanted_here(recording)) return 0;

  struct lf_sample* sample = lf_cleared(&scratch->sample, 0);
  lf_describe_overflow(context, sample);
  if (lf_decide(sample) != LF_TRUE) return 0;
  struct lf_kept kept = {.period = period, .address = context->addr, .event = index};
  lf_describe_kept(&kept, bpf_get_current_task(), sample);
  lf_send(context, recording, &kept, sizeof kept);
  return 0;
}

// Where a dynamic field's content starts in the record, and with `length` where it ends.
LF_INLINE __u64 lf_locate_content(__u64 record, const volatile struct lf_trace_field* field, int length) {
  __u16 place[2] = {};
  bpf_probe_read_kernel(place, sizeof place, (void*)record + field->offset);
  return (field->is_relative ? field->offset + sizeof place : 0) + place[0] + (length ? place[1] : 0);
}

__noinline __u64 lf_trace_word(__u64 record, __u32 event, __u32 word) {
  const volatile struct lf_trace_field* field =
      &lf_settings.events[event % LF_MAX_EVENTS].words[word % LF_EVENT_WORDS];
  if (field->is_text)
    return record + (field->is_dynamic ? lf_locate_content(record, field, 0) : field->offset);
  // The word that ends with the field lies within the record, which starts with 8 bytes of its own.
  const __u64 bits = lf_word_at(record + field->offset + field->size - 8);
  const __u32 spare = (64U - 8 * field->size) % 64;
  return field->is_signed ? (__u64)((__s64)bits >> spare) : bits >> spare;
}

// A program on a tracepoint decides for everyone who records it, so this one always says yes.
LF_INLINE int lf_record_trace_event(void* context, enum lf_scratch_user user) {
  struct lf_recording* recording = lf_get_recording();
  struct lf_scratch* scratch = lf_get_scratch(user);
  if (!recording || !scratch || !lf_is_followed(bpf_get_current_pid_tgid())) return 1;
  if (!lf_is_wanted_here(recording)) return 1;
  const __u32 index = bpf_get_attach_cookie(context) % LF_MAX_EVENTS;
  const volatile struct lf_event* event = &lf_settings.events[index];
  if (++scratch->since_sample[index] < event->period) return 1;
  scratch->since_sample[index] = 0;

  // The record's address as a plain number, since its fields are at offsets that the verifier cannot know.
  void* const pointer = context;
  const __u64 record = lf_word_at((__u64)&pointer);
  struct lf_sample* sample = lf_cleared(&scratch->sample, 1);
  if (user == LF_SYSCALL_PROGRAM) sample->own_rcu_trace_levels = lf_settings.syscall_rcu_trace_levels;
  lf_describe_task(sample);
  for (__u32 word = 0; word < LF_EVENT_WORDS; word++) {
    if (lf_program.words & LF_BIT(LF_EVENT_WORD + word))
      sample->words[LF_EVENT_WORD + word] = lf_trace_word(record, index, word);
  }
  if (lf_decide_atomically(sample) != LF_TRUE) return 1;

  scratch->kept.period = event->period;
  scratch->kept.event = index;
  lf_describe_kept(&scratch->kept, bpf_get_current_task(), sample);
  __u64 size =
      event->last_dynamic.offset ? lf_locate_content(record, &event->last_dynamic, 1) : event->fixed_size;
  if (size > LF_MAX_TRACE_RECORD) size = LF_MAX_TRACE_RECORD;
  bpf_probe_read_kernel(scratch->trace_record, size, (void*)record);
  lf_send(context, recording, &scratch->kept, sizeof scratch->kept + size);
  return 1;
}

SEC("?tracepoint")
int lf_record_tracepoint(void* context) { return lf_record_trace_event(context, LF_OTHER_PROGRAMS); }

SEC("?tracepoint")
int lf_record_syscall(void* context) { return lf_record_trace_event(context, LF_SYSCALL_PROGRAM); }

SEC("?tp_btf/sched_switch")
int lf_record_switch(__u64* arguments) {
  struct lf_recording* recording = lf_get_recording();
  if (!recording) return 0;
  const __u32 next = ((struct task_struct*)arguments[2])->pid;
  if (lf_contains(&recording->away, next)) {
    lf_remove(&recording->away, next);
    lf_send_return(
        arguments, recording,
        (struct lf_return){.task = next,
                           .state = LF_RUNNING,
                           .waited_for_since = lf_blocking_since(next),
                           .throttle_clock = lf_throttle_clock_of(lf_address_of((void*)arguments[2]))});
  }

  const __u32 leaving = bpf_get_current_pid_tgid(), sleep_state = arguments[3];
  const struct task_struct* previous = (void*)arguments[1];
  if (lf_contains(&recording->away, leaving)) {  // The kernel can skip a program.
    lf_remove(&recording->away, leaving);
    lf_send_return(arguments, recording,
                   (struct lf_return){.task = leaving,
                                      .state = LF_RUNNING,
                                      .unseen = 1,
                                      .waited_for_since = lf_blocking_since(leaving),
                                      .cpu_time = previous->se.sum_exec_runtime});
  }
  if (leaving == 0 || (sleep_state & LF_TASK_DEAD) || !lf_is_followed(leaving)) return 0;
  struct lf_scratch* scratch = lf_get_scratch(LF_OTHER_PROGRAMS);
  if (!scratch || !lf_is_wanted_here(recording)) return 0;
  struct lf_sample* sample = lf_cleared(&scratch->switch_sample, 1);
  lf_describe_off_cpu(sample);
  lf_describe_task(sample);
  if (!lf_keeps_interval(recording, sample, leaving)) return 0;

  struct lf_kept kept = {.period = previous->se.sum_exec_runtime, .state = lf_state_on_leaving(arguments)};
  if (kept.state == LF_PREEMPTED) kept.throttle_clock = lf_throttle_clock_of(bpf_get_current_task());
  lf_describe_kept(&kept, bpf_get_current_task(), sample);
  if (lf_send(arguments, recording, &kept, sizeof kept)) lf_insert(&recording->away, leaving);
  return 0;
}

SEC("?tp_btf/sched_switch")
int lf_record_run_time(const __u64* arguments) {
  const struct lf_recording* recording = lf_get_recording();
  if (recording) lf_switch_run_clocks(arguments, recording);
  return 0;
}

SEC("?tp_btf/sched_wakeup")
int lf_record_wakeup(__u64* arguments) {
  struct lf_recording* recording = lf_get_recording();
  const __u32 woken = ((struct task_struct*)arguments[0])->pid;
  if (recording && lf_contains(&recording->away, woken)) {
    lf_send_return(
        arguments, recording,
        (struct lf_return){.task = woken,
                           .state = lf_runnable_state(arguments[0]),
                           .throttle_clock = lf_throttle_clock_of(lf_address_of((void*)arguments[0]))});
  }
  return 0;
}

SEC("?raw_tp/sched_process_fork")
int lf_record_fork(const __u64* arguments) { return lf_follow_fork(arguments); }

SEC("?raw_tp/sched_process_exec")
int lf_record_exec(const __u64* arguments) { return lf_follow_exec(arguments); }
