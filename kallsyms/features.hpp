// Ways in which kernels differ that change what we may conclude, as far as BTF tells them.
#pragma once

#include "kallsyms/types.hpp"

namespace lockfilter::kallsyms {

/// In 7.3 a tracepoint's programs run with migration off, and can be preempted. Up to 6.18 they cannot.
inline bool has_preemptible_tracepoints(const Types& types) {
  return types.find_typedef("class_srcu_fast_notrace_t").has_value();
}

/// The RCU Tasks Trace read sections that the kernel enters on its way to a program on a system call's
/// tracepoint: none up to 6.12, one in 6.18, and two in 7.3, where such a program may sleep.
inline unsigned rcu_trace_levels_of_syscall_tracepoints(const Types& types) {
  return (types.member("tracepoint", "ext") ? 1 : 0) +
         (types.find_function("trace_call_bpf_faultable") ? 1 : 0);
}

/// SRCU-fast, as in 6.18 and 7.3. Its readers are inlined.
inline bool has_fast_srcu_readers(const Types& types) { return types.find_struct("srcu_ctr").has_value(); }

/// CONFIG_DEBUG_LOCK_ALLOC, which takes away a mutex's fast path.
inline bool has_lockdep(const Types& types) { return types.member("mutex", "dep_map").has_value(); }

}  // namespace lockfilter::kallsyms
