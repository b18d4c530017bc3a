find_package(nlohmann_json REQUIRED)
pkg_check_modules(libdw REQUIRED IMPORTED_TARGET libdw)

lockfilter_executable(unwind_bench SOURCES unwind.cpp USES unwind_reference)

lockfilter_skeleton(stopwatch)
lockfilter_executable(filter_bench SOURCES filter.cpp USES lockfilter_attach stopwatch_skeleton test_support)

lockfilter_skeleton(baseline)
lockfilter_executable(hooks_bench SOURCES hooks.cpp USES lockfilter_attach baseline_skeleton)

lockfilter_skeleton(floor)
lockfilter_executable(floor SOURCES floor.cpp USES lockfilter_kernel floor_skeleton)

lockfilter_executable(holds_bench SOURCES holds.cpp USES lockfilter_attach test_support)

lockfilter_executable(locks_bench SOURCES locks.cpp USES lockfilter_attach PkgConfig::libdw nlohmann_json::nlohmann_json)

lockfilter_executable(blame_load SOURCES blame_load.cpp)
