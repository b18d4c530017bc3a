set(kernels 6.1 6.12 6.12-rt)
set(properties FIXTURES_REQUIRED module COST 100)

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
  USES lockfilter_attach
  GUESTS ${kernels}
  PROPERTIES ${properties})

# Once more for what preemption could change.
lockfilter_add_test(held_test@6.12+preempt=full
  ${PROJECT_SOURCE_DIR}/tools/guest 6.12+preempt=full $<TARGET_FILE:held_test>
  --gtest_filter=Held.*:Blocking.*:Waiting.*:UnderLoad.*-*BeingKilled
  PROPERTIES LABELS guest ${properties})

lockfilter_add_test(build_module ${PROJECT_SOURCE_DIR}/tests/module/build ${PROJECT_BINARY_DIR}/module ${kernels}
  PROPERTIES FIXTURES_SETUP module COST 200)
