#include "kallsyms/features.hpp"

#include <algorithm>

namespace lockfilter::kallsyms {

const FeatureFacts& facts_of(Feature feature) {
  using enum Feature;
  static constexpr FeatureFacts table[] = {
      {contention_tracepoints, "the tracepoint contention_begin", "Linux 5.19 (16edd9b511a1)",
       "lock_blocking, lock_waiting, blame",
       [](const Types& types) { return types.find_tracepoint("contention_begin").has_value(); }},
      {contended_release, "the tracepoint contended_release", "a kernel as new as Linux 7.3",
       "in blame, each of several readers, and spinlocks' holders without hooks",
       [](const Types& types) { return types.find_tracepoint("contended_release").has_value(); }},
      {mmap_lock_tracepoints, "the tracepoint mmap_lock_released", "Linux 5.11 (2b5067a8143e)",
       "mmap_lock:R, mmap_lock@any",
       [](const Types& types) { return types.find_tracepoint("mmap_lock_released").has_value(); }},
      {mm_owner, "CONFIG_MEMCG", "CONFIG_MEMCG", "the process that an mmap_lock belongs to",
       [](const Types& types) { return types.member("mm_struct", "owner").has_value(); }},
      {group_scheduling, "CONFIG_FAIR_GROUP_SCHED", "CONFIG_FAIR_GROUP_SCHED",
       "how long a task has slept, and its CPU's variables",
       [](const Types& types) { return types.member("cfs_rq", "rq").has_value(); }},
      {preemptible_rcu, "CONFIG_PREEMPT_RCU", "CONFIG_PREEMPT_RCU", "rcu:R",
       [](const Types& types) { return types.member("task_struct", "rcu_read_lock_nesting").has_value(); }},
      {tasks_trace_rcu, "CONFIG_TASKS_TRACE_RCU", "CONFIG_TASKS_TRACE_RCU", "rcu-trace",
       [](const Types& types) { return types.member("task_struct", "trc_reader_nesting").has_value(); }},
      {prepared_samples, "prepared samples", "Linux 6.3 (4cf7a136115e)",
       "all of a sample's fields, filled in before BPF runs",
       [](const Types& types) { return types.member("perf_sample_data", "dyn_size").has_value(); }},
      {faultable_syscall_tracepoints, "faultable system call tracepoints", "Linux 6.13 (a363d27cdbc2)",
       "one RCU Tasks Trace read section around their programs",
       [](const Types& types) { return types.member("tracepoint", "ext").has_value(); }},
      {sleepable_syscall_programs, "sleepable programs on system calls", "a kernel as new as Linux 7.3",
       "a second such read section",
       [](const Types& types) { return types.find_function("trace_call_bpf_faultable").has_value(); }},
      {preemptible_tracepoints, "preemptible tracepoints", "a kernel as new as Linux 7.3",
       "programs on tracepoints that run with only migration off",
       [](const Types& types) { return types.find_typedef("class_srcu_fast_notrace_t").has_value(); }},
      {fast_srcu, "SRCU-fast", "a kernel as new as Linux 6.18", "srcu readers that are inlined",
       [](const Types& types) { return types.find_struct("srcu_ctr").has_value(); }},
  };
  return *std::ranges::find(table, feature, &FeatureFacts::feature);
}

}  // namespace lockfilter::kallsyms
