set(kernels 6.1 6.12 6.12-rt)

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
  GUESTS ${kernels})

# Once more for what preemption could change.
add_test(NAME held_test@6.12+preempt=full
  COMMAND ${PROJECT_SOURCE_DIR}/tools/guest 6.12+preempt=full $<TARGET_FILE:held_test>
          --gtest_filter=Held.*:Blocking.*:Waiting.*:UnderLoad.*-*BeingKilled)

add_test(NAME build_module COMMAND ${PROJECT_SOURCE_DIR}/tests/module/build ${PROJECT_BINARY_DIR}/module ${kernels})
set_tests_properties(build_module PROPERTIES FIXTURES_SETUP module COST 200)
list(TRANSFORM kernels PREPEND held_test@ OUTPUT_VARIABLE tests)
# They are the longest, so they start first.
set_tests_properties(${tests} held_test@6.12+preempt=full PROPERTIES FIXTURES_REQUIRED module LABELS guest COST 100)
