lockfilter_test(safety_test
  SOURCES endings_test.cpp limits_test.cpp names_test.cpp privilege_test.cpp
  USES record_support tests_by_place
  NATIVE)
add_dependencies(safety_test record_workload stalls)
