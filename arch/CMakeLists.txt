lockfilter_library(lockfilter_arch FOLDER . x86 arm64 USES lockfilter_base)
