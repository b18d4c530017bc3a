set(kernels 6.1 6.12 6.12-rt)
set(guests ${kernels} 6.12+preempt=full)

lockfilter_test(held_test
  SOURCES
    contention_test.cpp
    held_test.cpp
    judge.cpp
    perf_client_test.cpp
    policy_test.cpp
    resolve_test.cpp
    stress_test.cpp
    truth.cpp
  USES lockfilter
  GUESTS ${guests})

add_test(NAME build_module COMMAND ${PROJECT_SOURCE_DIR}/tests/module/build ${PROJECT_BINARY_DIR}/module ${kernels})
set_tests_properties(build_module PROPERTIES FIXTURES_SETUP module)
list(TRANSFORM guests PREPEND held_test@)
set_tests_properties(${guests} PROPERTIES FIXTURES_REQUIRED module)
