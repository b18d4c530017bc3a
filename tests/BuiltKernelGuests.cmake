# What "./dev test --built-kernel" runs, on the kernel of tools/build-kernel. It shares the lists of Guests.cmake.

# These name locks of drivers that this kernel lacks.
set(of_debians_variables "Resolve.Kinds*:Resolve.WhatIsNoLock*:Resolve.Listed*:Resolve.WithoutVariables*")

lockfilter_boot(guest@6.12-built 6.12-built SUITES
  "held_test=*-Counted*:*BeingKilled:UnderLoad.Preemption*:${of_debians_variables}"
  "kernel_test=*"
  "stacks_guest_test=*"
  "record_guest_test=*-Counted*:*Pmu*")

# Without the multi-generational LRU, 6.12 kills the small cgroup of GuestReclaim and does not swap it out.
lockfilter_boot(guest@6.12-built-blame 6.12-built SUITES
  "blame_test=Guest*:*NeverWakes-${tasklist}:GuestFutexes.*:GuestProgram.*:GuestReclaim.*"
  "unreported_test=${unreported}:GuestTrylock.*"
  "wakers_test=${wakers}")

lockfilter_boot(guest@6.12-built-why 6.12-built+null_blk.irqmode=2+null_blk.completion_nsec=5000000 SUITES
  "why_test=*"
  "watch_test=GuestKinds.*"
  "answers_test=*-KnownStalls.*:Members.*:*Nfs*:StrippedRust.*"
  "trust_test=${differences}:${worst_locks}"
  "resources_test=GuestUsers.*:GuestOverlay.*:GuestWords.*-${starved}")
