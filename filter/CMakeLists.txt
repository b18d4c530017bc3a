lockfilter_library(lockfilter_compile
  SOURCES
    compile/analysis.cpp
    compile/compiler.cpp
    compile/dump.cpp
    compile/event_check.cpp
    compile/glob.cpp
    compile/kernel_files.cpp
    compile/mechanism.cpp
    compile/member_path.cpp
    compile/program.cpp
    compile/requirements.cpp
    compile/target.cpp
  USES lockfilter_kallsyms)

lockfilter_library(lockfilter
  SOURCES
    attach/bpf_support.cpp
    attach/cgroup.cpp
    attach/engine.cpp
    attach/filter.cpp
    attach/gate.cpp
    attach/hooks.cpp
    attach/live_machine.cpp
    attach/live_memory.cpp
    attach/perf_event.cpp
    attach/slab_caches.cpp
  USES lockfilter_compile)
target_link_libraries(lockfilter PRIVATE filter_skeleton hooks_skeleton probe_skeleton)
target_include_directories(lockfilter INTERFACE ${PROJECT_SOURCE_DIR}/include)
target_compile_features(lockfilter INTERFACE cxx_std_20)
add_library(lockfilter::lockfilter ALIAS lockfilter)
