lockfilter_library(truth_support SOURCES truth.cpp USES lockfilter_attach test_support)
target_precompile_headers(truth_support REUSE_FROM test_support)

lockfilter_test(held_test
  SOURCES
    contention_test.cpp
    held_test.cpp
    judge.cpp
    lengths_test.cpp
    objects_test.cpp
    perf_client_test.cpp
    policy_test.cpp
    resolve_test.cpp
    stress_test.cpp
  USES truth_support)
