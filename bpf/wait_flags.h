// SPDX-License-Identifier: MIT OR GPL-2.0
// The flags of the lock:contention_begin tracepoint. Both sides compile this.
#pragma once

enum {
  LF_WAIT_SPINS = 1,
  LF_WAIT_READS = 2,
  LF_WAIT_WRITES = 4,
  LF_WAIT_RT = 8,
  LF_WAIT_PERCPU = 16,
  LF_WAIT_MUTEX = 32,
};
