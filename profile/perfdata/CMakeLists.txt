pkg_check_modules(libzstd REQUIRED IMPORTED_TARGET libzstd)

lockfilter_library(lockfilter_perfdata FOLDER . USES lockfilter_kallsyms PkgConfig::libzstd)
