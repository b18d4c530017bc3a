pkg_check_modules(libdw REQUIRED IMPORTED_TARGET libdw)

lockfilter_library(lockfilter_unwind
  SOURCES binaries.cpp binary.cpp binary_file.cpp build_id_cache.cpp eh_frame.cpp rule_cache.cpp
    sframe.cpp unwinder.cpp
  USES lockfilter_base PkgConfig::libdw PkgConfig::libelf)
