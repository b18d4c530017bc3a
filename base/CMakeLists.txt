find_package(Threads REQUIRED)
find_package(fmt REQUIRED)

lockfilter_library(lockfilter_base FOLDER . USES Threads::Threads fmt::fmt-header-only)
