# What runs in which guest. Emulation is slow, so each kernel runs what could differ on it, in as few boots as can be.

lockfilter_add_test(nginx ${PROJECT_SOURCE_DIR}/tools/fetch-program nginx ${PROJECT_BINARY_DIR}/nginx
  PROPERTIES FIXTURES_SETUP nginx COST 2000)

# Of trust_test.
set(differences "GuestNames.*:Doctor.*:GuestSyscalls.*:GuestForks.*")
set(worst_locks "*StuckBefore*/cgroup_mutex:*StuckBefore*/namespace_sem:*StuckMeanwhile*/cpu_hotplug_lock")
# Of blame_test. The second spins, which with one host thread for all CPUs takes minutes.
set(by_module "*GuestRelease*:GuestFilters.*")
set(tasklist "*Tasklist*")
set(objects "GuestObjects.*:GuestMixedLoad.*")
set(causes "GuestProgram.*:Guest*Reclaim.*")
# Of why_test.
set(looks "GuestStalls.*:GuestOldReaders.*:*FindsEvery*")
# Of wakers_test.
set(wakers "GuestPeers.*:Peers.*:*/relayed:*Stay*/poll")
# Of resources_test. With one host thread, a task seems to run on while its CPU awaits its turn.
set(starved "GuestUsers.AHolderIsQueued*")
# Of unreported_test. The host runs all but the first.
set(unreported "GuestObjectLocks.*:*Futexes*/normal:*Futexes*/pi:*Futexes*/shared:*Deadlock.*:*FileLocks.Have*/posix:*FileLocks.AFilter*/flock")

set(package_suite "")
if(LOCKFILTER_PACKAGES)
  set(package_suite "package_test=*")
endif()

# The oldest kernel runs all that no other does, in four boots.
# The last test of record_guest_test leaves a task that cannot exit, and that of safety_test locks the kernel down.
lockfilter_boot(guest@6.1 6.1 SUITES
  "held_test=*-Counted*:*BeingKilled:UnderLoad.Preemption*"
  "kernel_test=*"
  ${package_suite}
  "record_guest_test=*-Counted*:*Pmu*"
  "safety_test=Guest*")

lockfilter_boot(guest@6.1-trust 6.1 SUITES
  "trust_test=*-GuestWithManyCpus.*:*Guide*")

lockfilter_boot(guest@6.1-blame 6.1 SUITES
  "blame_test=Guest*:*NeverWakes-${tasklist}:GuestFutexes.*:${objects}:${causes}"
  "unreported_test=${unreported}:PthreadFilters.Keep*:GuestFutexFilter.*:GuestTrylock.*"
  "answers_test=*-KnownStalls.*:*IoLatency*:StrippedRust.*")

lockfilter_boot(guest@7.3 7.3 SUITES
  "held_test=*-Counted*:PerfClient.*:Tracepoints.AreRefused*:UnderLoad.Preemption*:UnderLoad.Attaching*"
  "trust_test=${differences}:${worst_locks}:GuestWithModule.*:GuestStuckLocks.*:GuestFuse.ARecording*:GuestFreeze.Blame*"
  "kernel_test=*-Run.*:AttachCommand.*"
  "stacks_guest_test=*"
  "record_guest_test=Record.*:GuestHolds.Over*:Guest.ATracepoint*:Guest.MajorFaults:*NeverWakes:Manual.*")

lockfilter_boot(guest@6.1-causes 6.1 SUITES
  "blame_test=${objects}:${causes}"
  "wakers_test=${wakers}"
  "why_test=*"
  "watch_test=*")

lockfilter_boot(guest@7.3-blame 7.3 SUITES
  "unreported_test=GuestObjectLocks.*:GuestTrylock.*"
  "why_test=${looks}:*Grace*"
  "watch_test=GuestKinds.Each*"
  "blame_test=${by_module}:*Throttled:*NeverWakes:GuestObjects.*:GuestGracePeriods.*"
  "record_test=GuestCycles.*"
  "wakers_test=*Wakers*/relayed:*Stay*/poll"
  "answers_test=Members.*:UserMemory.*:*CpuMax*:*IoMax*Writes:*Dirty*:RandomStalls.*")

lockfilter_boot(guest@6.12-rt 6.12-rt SUITES
  "held_test=Blocking.*:Waiting.AWaiter*:Held.*Mutexes:Held.A*Rwsem:Held.MmapLock:Held.Named*:Held.Percpu*:Held.Rcu*:Resolve.Kinds*:Resolve.Listed*:InObjects.ANamed*"
  "blame_test=${by_module}:*NeverWakes:*AnotherLock:GuestObjects.*"
  "why_test=${looks}"
  "watch_test=GuestKinds.Each*"
  "unreported_test=*OfASocket:*Futexes*/pi"
  "record_guest_test=Record.Keeps*:Record.Drops*:GuestHolds.Over*")

lockfilter_boot(guest@6.12 6.12 QUICK SUITES
  "held_test=Held.Mutexes:Held.ANamedRwsem:Held.MmapLock:Held.Named*:Held.Rcu*:Blocking.*:Waiting.AW*:Resolve.Kinds*:InObjects.A*"
  "trust_test=*StuckBefore*/cgroup_mutex"
  "blame_test=*.AMover*:*/Readers:GuestFilters.See*"
  "why_test=*Deadlock*:*Hotplug*"
  "record_guest_test=Record.Keeps*:Record.Drops*:Guest.*CgroupMutex*:Manual.*")

lockfilter_boot(guest@6.1-resources 6.1 SUITES
  "resources_test=GuestUsers.*:GuestJournals.*:GuestOverlay.*:GuestWords.*-${starved}")

lockfilter_boot(guest@7.3-resources 7.3 SUITES
  "resources_test=GuestUsers.Dd*:GuestJournals.*:GuestWords.*Namespace*")

lockfilter_boot(guest@6.12-more 6.12 SUITES
  "trust_test=*StuckMeanwhile*/cpu_hotplug_lock:GuestFuse.ARecording*:*Guide*"
  "blame_test=*.AScraper*:GuestFilters.*-GuestFilters.See*"
  "why_test=*Fuse*")

# Debian no longer serves the headers that a module for 6.18 needs.
lockfilter_boot(guest@6.18 6.18 NO_MODULE SUITES
  "trust_test=${differences}"
  "kernel_test=*-Run.*:AttachCommand.*"
  "blame_test=*.AMover*:*NeverWakes"
  "record_guest_test=Record.Keeps*:Record.Drops*:Guest.ATracepoint*:Manual.*")

lockfilter_boot(guest@6.12-parallel 6.12+preempt=full CPUS 2 SUITES
  "held_test=Held.Mutexes:Held.ANamedRwsem:Blocking.*:UnderLoad.Preemption*"
  "blame_test=${tasklist}:*/Readers:GuestProgram.Fio*"
  "resources_test=Spinners.*"
  "record_guest_test=GuestHolds.Begin*")

lockfilter_boot(guest@6.1-parallel 6.1 CPUS 2 SUITES
  "resources_test=GuestSpinners.*:${starved}")

lockfilter_boot(guest@7.3-8-cpus 7.3 CPUS 8 SUITES
  "held_test=Held.Percpu*:UnderLoad.Preemption*:UnderLoad.Attaching*"
  "blame_test=GuestFutexes.*"
  "resources_test=GuestWithManyCpus.*:GuestSpinners.Inotify*:GuestSpinners.Watch*:GuestSpinners.*Forks"
  "trust_test=GuestWithManyCpus.*")

lockfilter_boot(guest@6.12-icount 6.12 ICOUNT SUITES
  "held_test=Counted*"
  "record_guest_test=Counted*")

# "./dev test --full" builds that command first.
lockfilter_boot(guest@6.1-clang-19 6.1 NO_MODULE COMMAND ${PROJECT_BINARY_DIR}/debian13/tools/packaging/lockfilter SUITES
  "trust_test=GuestPrograms.*")

# It also builds this tree first.
lockfilter_add_test(guest@arm64 ${CMAKE_CTEST_COMMAND} --test-dir ${PROJECT_BINARY_DIR}/arm64 -L quick --output-on-failure --no-tests=error
  PROPERTIES LABELS arm64 COST 1000)
