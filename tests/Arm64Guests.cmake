# What "./dev test --arch arm64" builds and runs.
add_custom_target(arm64_tests)
add_dependencies(arm64_tests answers_test blame_test held_test kernel_test library_test record_guest_test resources_test
  stacks_test trust_test unreported_test wakers_test watch_test why_test)

# These need no module.
set(in_user_space
  "unreported_test=*Futexes*/normal:*Futexes*/shared:*FileLocks.Have*/posix"
  "wakers_test=*Wakers*/relayed:*Stay*/poll:*Stay*/static"
  "record_guest_test=Record.Keeps*:Record.Drops*")

lockfilter_boot(guest@arm64-6.12 arm64-6.12 SIGNS SUITES
  "held_test=Held.Mutexes:Held.ANamedRwsem:Held.MmapLock:Held.Percpu*:Blocking.*:Waiting.AW*:InObjects.A*"
  "blame_test=*.AMover*:*NeverWakes:*/Readers:GuestFilters.See*"
  "why_test=*Deadlock*:GuestStalls.*"
  "watch_test=GuestKinds.Each*"
  "unreported_test=GuestObjectLocks.*")

lockfilter_boot(guest@arm64-6.12-pmu arm64-6.12 ICOUNT SUITES "record_guest_test=*Pmu*")

lockfilter_boot(guest@arm64-7.3 arm64-7.3 NO_MODULE SIGNS SUITES "blame_test=*.AMover*:*NeverWakes" ${in_user_space})

lockfilter_boot(guest@arm64-6.1 arm64-6.1 NO_MODULE SUITES "blame_test=*.AMover*:*NeverWakes" ${in_user_space})
