lockfilter_executable(record_workload SOURCES workload.cpp)
target_compile_options(record_workload PRIVATE -O0 -fno-omit-frame-pointer)

lockfilter_library(record_support SOURCES recording.cpp USES lockfilter_report test_support)
target_precompile_headers(record_support REUSE_FROM test_support)

# The tests that run both on the host and in guests.
add_library(record_targets_test OBJECT targets_test.cpp)
target_link_libraries(record_targets_test PUBLIC lockfilter_record record_support lockfilter_settings)
target_precompile_headers(record_targets_test REUSE_FROM test_support)
add_dependencies(record_targets_test record_workload)

lockfilter_test(record_test SOURCES cycles_test.cpp holds_test.cpp host_test.cpp USES record_targets_test tests_by_place
  NATIVE)
lockfilter_test(record_guest_test SOURCES holds_guest_test.cpp guest_test.cpp manual_test.cpp pmu_test.cpp
  USES record_targets_test truth_support)
add_dependencies(record_guest_test stalls)
