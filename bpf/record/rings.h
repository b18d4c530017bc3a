// SPDX-License-Identifier: MIT OR GPL-2.0
// The way to the recorder, from a program that runs on an event.
#pragma once

#include <linux/errno.h>

#include "bpf/record/tasks.h"

struct {
  __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
  __type(key, __u32);
  __type(value, __u32);
} lf_with_stack SEC(".maps"), lf_without_stack SEC(".maps");

LF_INLINE int lf_send_to(void* ring, void* context, struct lf_recording* recording, struct lf_kept* kept,
                         __u64 size) {
  const long error = bpf_perf_event_output(context, ring, BPF_F_CURRENT_CPU, kept, size);
  if (error == 0) return 1;
  __sync_fetch_and_add(&recording->lost, 1);
  if (error != -ENOSPC) __sync_fetch_and_add(&recording->lost_without_ring, 1);
  return 0;
}

LF_INLINE int lf_send(void* context, struct lf_recording* recording, struct lf_kept* kept, __u64 size) {
  return lf_send_to(&lf_with_stack, context, recording, kept, size);
}

LF_INLINE void lf_send_return(void* context, struct lf_recording* recording, struct lf_return update) {
  if (bpf_perf_event_output(context, &lf_without_stack, BPF_F_CURRENT_CPU, &update, sizeof update) != 0) {
    __sync_fetch_and_add(&recording->lost_returns, 1);
  }
}

LF_INLINE int lf_is_wanted_here(const struct lf_recording* recording) {
  return recording->started && lf_is_wanted_cpu(bpf_get_smp_processor_id()) &&
         (lf_target.cgroup_count == 0 || lf_is_in_target_cgroups(bpf_get_current_task()));
}
