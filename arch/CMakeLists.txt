lockfilter_library(lockfilter_arch SOURCES x86_decoder.cpp x86_kernel.cpp USES lockfilter_base)
