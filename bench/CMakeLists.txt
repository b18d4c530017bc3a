find_package(fmt REQUIRED)

lockfilter_executable(unwind_bench SOURCES unwind.cpp USES unwind_reference fmt::fmt)
