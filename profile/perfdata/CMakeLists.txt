pkg_check_modules(libzstd REQUIRED IMPORTED_TARGET libzstd)

lockfilter_library(lockfilter_perfdata
  SOURCES address_spaces.cpp decoder.cpp input.cpp own_fields.cpp reader.cpp
    whole_samples.cpp writer.cpp
  USES lockfilter_kallsyms PkgConfig::libzstd)
