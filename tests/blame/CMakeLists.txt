lockfilter_test(blame_test
  SOURCES account_test.cpp command_test.cpp investigations_test.cpp scene.cpp
  USES lockfilter_blame record_support tests_by_place
  GUESTS 6.1 6.12 6.12-rt NATIVE)
add_dependencies(blame_test stalls)
