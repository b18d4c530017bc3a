lockfilter_library(test_support
  SOURCES perf.cpp process.cpp sampler.cpp scratch.cpp
  USES lockfilter_base GTest::gmock_main nlohmann_json::nlohmann_json)
target_compile_definitions(test_support PUBLIC
  LOCKFILTER_SOURCE_DIR="${PROJECT_SOURCE_DIR}" LOCKFILTER_BINARY_DIR="${PROJECT_BINARY_DIR}")
# Optimising tests costs more time than it saves.
target_compile_options(test_support PUBLIC -O0 -fPIC)
target_precompile_headers(test_support PRIVATE <gmock/gmock.h> <gtest/gtest.h>)
