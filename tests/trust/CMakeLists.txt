pkg_check_modules(fuse3 REQUIRED IMPORTED_TARGET fuse3)

lockfilter_test(trust_test
  SOURCES hanging_fuse.cpp kernels_test.cpp root_test.cpp stuck_files_test.cpp stuck_locks_test.cpp targets_test.cpp
  USES lockfilter_record blame_support record_support truth_support tests_by_place PkgConfig::fuse3
  NATIVE)
add_dependencies(trust_test record_workload stalls)
