lockfilter_executable(cued SOURCES cued.cpp USES lockfilter_base)

lockfilter_test(watch_test
  SOURCES command_test.cpp container_test.cpp kinds_test.cpp prometheus_test.cpp report_test.cpp
    retention_test.cpp survival_test.cpp
  USES blame_support truth_support tests_by_place)
add_dependencies(watch_test cued stalls)
set(long NativeWatch.AHang*:*.AFlood*:NativeBacklog.*:NativeCrowd.*:*/futex:*/flock)
lockfilter_add_test(watch_test watch_test --gtest_filter=-NativePrometheus.*:${long}
  PROPERTIES LABELS native RESOURCE_LOCK waits COST 1)
lockfilter_add_test(watch_test-long watch_test --gtest_filter=${long} PROPERTIES LABELS long RESOURCE_LOCK waits COST 1)

# Only for "./dev test --full". Debian 13 has promtool in a package of its own.
lockfilter_add_test(prometheus ${PROJECT_SOURCE_DIR}/tools/fetch-program "prom(tool|etheus(-node-exporter)?)"
  ${PROJECT_BINARY_DIR}/prometheus PROPERTIES FIXTURES_SETUP prometheus COST 2000)
lockfilter_add_test(prometheus_test watch_test --gtest_filter=NativePrometheus.*
  PROPERTIES FIXTURES_REQUIRED prometheus RESOURCE_LOCK waits)

lockfilter_test(incidents_test SOURCES folder_test.cpp grouping_test.cpp output_test.cpp pods_test.cpp writer_test.cpp
  USES lockfilter_output NATIVE SANITIZED)
