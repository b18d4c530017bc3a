lockfilter_test(trust_test
  SOURCES guide_test.cpp kernels_test.cpp root_test.cpp stuck_files_test.cpp stuck_locks_test.cpp targets_test.cpp
  USES lockfilter_record blame_support record_support truth_support tests_by_place
  NATIVE LONG NativeStuckOutput.*:*AHugeProgram*:*ALongBuildId*)
add_dependencies(trust_test record_workload stalls)
