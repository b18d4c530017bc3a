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
    compile/object_types.cpp
    compile/program.cpp
    compile/requirements.cpp
    compile/resolved_lock.cpp
    compile/tracking.cpp
  USES lockfilter_kallsyms)

lockfilter_library(lockfilter_attach
  SOURCES
    attach/bpf_support.cpp
    attach/cgroup.cpp
    attach/engine.cpp
    attach/filter.cpp
    attach/gate.cpp
    attach/hooks.cpp
    attach/kernel_paths.cpp
    attach/live_machine.cpp
    attach/live_memory.cpp
    attach/old_waits.cpp
    attach/perf_event.cpp
    attach/process_events.cpp
    attach/process_variables.cpp
    attach/slab_caches.cpp
    attach/tracker.cpp
    attach/user_memory.cpp
  USES lockfilter_compile)
target_link_libraries(lockfilter_attach PRIVATE filter_skeleton hooks_skeleton probe_skeleton)

add_subdirectory(library)
