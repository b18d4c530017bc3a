lockfilter_library(lockfilter_kallsyms
  SOURCES
    build_id.cpp
    call_sites.cpp
    catalog.cpp
    classify.cpp
    elf_symbols.cpp
    evidence.cpp
    famous_locks.cpp
    features.cpp
    functions.cpp
    kernel_view.cpp
    lock_classes.cpp
    symbol_file.cpp
    symbols.cpp
    types.cpp
    vmlinux.cpp
  USES lockfilter_arch lockfilter_grammar PkgConfig::libbpf PkgConfig::libelf)
