pkg_check_modules(fuse3 REQUIRED IMPORTED_TARGET fuse3)

lockfilter_library(test_json SOURCES json.cpp USES nlohmann_json::nlohmann_json)
lockfilter_library(test_support
  SOURCES disk.cpp hanging_fuse.cpp perf.cpp process.cpp sampler.cpp scratch.cpp
  USES lockfilter_base test_json GTest::gmock_main PkgConfig::fuse3)
target_compile_definitions(test_support PUBLIC
  LOCKFILTER_SOURCE_DIR="${PROJECT_SOURCE_DIR}" LOCKFILTER_BINARY_DIR="${PROJECT_BINARY_DIR}")
# Optimising tests costs more time than it saves.
target_compile_options(test_support PUBLIC -O0 -fPIC)
target_precompile_headers(test_support PRIVATE <gmock/gmock.h> <gtest/gtest.h> <fmt/core.h> <nlohmann/json.hpp> <filesystem> <thread>)

add_library(tests_by_place OBJECT by_place.cpp)
target_link_libraries(tests_by_place PRIVATE test_support lockfilter_settings)
target_precompile_headers(tests_by_place REUSE_FROM test_support)
