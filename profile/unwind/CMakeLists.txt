pkg_check_modules(libdw REQUIRED IMPORTED_TARGET libdw)

lockfilter_library(lockfilter_unwind FOLDER . USES lockfilter_arch PkgConfig::libdw PkgConfig::libelf)
