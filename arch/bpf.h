// SPDX-License-Identifier: MIT OR GPL-2.0
// All that BPF programs know about the processor, besides its addresses. Both files define the same names.
#pragma once

#include <linux/bpf.h>
#include <linux/bpf_perf_event.h>
// clang-format off
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_core_read.h>
// clang-format on

#include "arch/addresses.h"

// The system call that a task is in, as its user registers have it.
struct lf_system_call {
  __u64 number, stack_pointer;
  __u64 arguments[4];  // Of a 64-bit task.
};

#ifdef LF_ON_ARM64
#include "arch/arm64/bpf.h"
#else
#include "arch/x86/bpf.h"
#endif
