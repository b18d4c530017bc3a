lockfilter_library(blame_support SOURCES scene.cpp USES test_support)
target_precompile_headers(blame_support REUSE_FROM test_support)

lockfilter_test(blame_test
  SOURCES account_test.cpp command_test.cpp investigations_test.cpp
  USES lockfilter_blame blame_support record_support tests_by_place
  NATIVE)
add_dependencies(blame_test stalls)
