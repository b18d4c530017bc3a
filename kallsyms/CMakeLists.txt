lockfilter_library(lockfilter_kallsyms FOLDER . USES lockfilter_arch lockfilter_grammar PkgConfig::libbpf PkgConfig::libelf)
