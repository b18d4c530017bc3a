find_package(Threads REQUIRED)

lockfilter_library(lockfilter_base FOLDER . USES Threads::Threads)
