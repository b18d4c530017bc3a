lockfilter_library(blame_support SOURCES scene.cpp USES lockfilter_output test_support)
target_precompile_headers(blame_support REUSE_FROM test_support)

lockfilter_test(blame_test
  SOURCES command_test.cpp filters_test.cpp grace_periods_test.cpp investigations_test.cpp objects_test.cpp
    old_waits_test.cpp programs_test.cpp reclaim_test.cpp releases_test.cpp times_test.cpp
  USES lockfilter_sample blame_support record_support truth_support tests_by_place
  NATIVE BLAMES LONG *AThousandLocks*:*WhateverItsBytes*)
add_dependencies(blame_test stalls)
