find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_library(LOCKFILTER_LIBIBERTY iberty REQUIRED)

lockfilter_library(lockfilter_base FOLDER . USES Threads::Threads fmt::fmt-header-only ${LOCKFILTER_LIBIBERTY})
