lockfilter_executable(own_event SOURCES own_event.cpp USES lockfilter::lockfilter)
lockfilter_executable(per_cpu SOURCES per_cpu.c USES lockfilter::lockfilter)
lockfilter_executable(stalls SOURCES stalls.cpp USES lockfilter_base)
target_compile_options(stalls PRIVATE -O0)
