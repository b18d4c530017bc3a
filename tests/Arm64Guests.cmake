# What "./dev test --arch arm64" builds and runs. "./dev test --full" runs the guest that has the label "quick".
add_custom_target(arm64_quick_tests)
add_dependencies(arm64_quick_tests record_guest_test stacks_test)
add_custom_target(arm64_tests)
add_dependencies(arm64_tests arm64_quick_tests answers_test blame_test held_test kernel_test library_test resources_test
  trust_test unreported_test wakers_test watch_test why_test)

set(held "held_test=Held.Mutexes:Held.ANamedRwsem:Held.MmapLock:Held.Percpu*:Blocking.*:Waiting.AW*:InObjects.A*")
set(stacks "stacks_test=*WholeOffTheCpu:*Signals*:*Truncated*:*EachMethod*")
# These need no module.
set(without_module
  "blame_test=*.AMover*:*NeverWakes"
  "trust_test=Doctor.*:GuestSyscalls.*"
  "unreported_test=*Futexes*/normal:*Futexes*/shared:*FileLocks.Have*/posix"
  "wakers_test=*Wakers*/relayed:*Stay*/poll:*Stay*/static"
  "record_guest_test=Record.Keeps*:Record.Drops*"
  "kernel_test=Run.*:AttachCommand.*"
  "library_test=*")

lockfilter_boot(guest@arm64-6.12 arm64-6.12 SIGNS SUITES
  ${held}
  "blame_test=*/Readers:GuestFilters.See*"
  "why_test=*Deadlock*:GuestStalls.*"
  "watch_test=GuestKinds.Each*"
  "unreported_test=GuestObjectLocks.*")

lockfilter_boot(guest@arm64-6.12-16k arm64-6.12-16k SIGNS SUITES
  "held_test=Held.Mutexes:InObjects.A*"
  "answers_test=UserMemory.*:*MemoryHigh*:StrippedRust.*"
  "wakers_test=Python.TheGilIsHeldInBytecode:Python.TheGilIsNever*:Python.AnRLock*"
  ${without_module})

lockfilter_boot(guest@arm64-7.3 arm64-7.3 NO_MODULE SIGNS SUITES ${without_module} ${stacks})

lockfilter_boot(guest@arm64-6.1 arm64-6.1 NO_MODULE SUITES ${without_module} ${stacks})

lockfilter_boot(guest@arm64-6.12-parallel arm64-6.12 CPUS 2 SUITES "resources_test=Spinners.*:GuestSpinners.Lock*")

lockfilter_boot(guest@arm64-6.12-pmu arm64-6.12 QUICK ICOUNT SIGNS SUITES "record_guest_test=*Pmu*:Record.Keeps*" ${stacks})
