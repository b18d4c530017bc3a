lockfilter_library(lockfilter_kallsyms
  SOURCES
    call_sites.cpp
    catalog.cpp
    classify.cpp
    evidence.cpp
    famous_locks.cpp
    kernel_view.cpp
    lock_classes.cpp
    symbol_file.cpp
    symbols.cpp
    types.cpp
    vmlinux.cpp
    x86.cpp
  USES lockfilter_grammar PkgConfig::libbpf PkgConfig::libelf)
