lockfilter_library(lockfilter_kernel FOLDER . USES lockfilter_attach)
