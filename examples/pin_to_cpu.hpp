#pragma once

#include <sched.h>

namespace lockfilter {

/// Keeps a thread, by default this one, on one CPU, or with a negative number lets it use any.
inline void pin_to_cpu(int cpu, pid_t tid = 0) {
  cpu_set_t cpus{};
  for (int each = 0; each < CPU_SETSIZE; ++each) {
    if (cpu < 0 || cpu == each) CPU_SET(each, &cpus);
  }
  ::sched_setaffinity(tid, sizeof cpus, &cpus);
}

}  // namespace lockfilter
