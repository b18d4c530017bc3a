pkg_check_modules(libtraceevent REQUIRED IMPORTED_TARGET libtraceevent)

lockfilter_library(lockfilter_record
  SOURCES
    cache_filler.cpp
    call_graph.cpp
    callchains.cpp
    event_filter.cpp
    events.cpp
    hold_stacks.cpp
    kernel_frames.cpp
    long_holds.cpp
    mapped_files.cpp
    matched_locks.cpp
    off_cpu.cpp
    probes.cpp
    processes.cpp
    recorder.cpp
    rings.cpp
    running_maps.cpp
    sampling.cpp
    stack_copies.cpp
    tracepoint.cpp
    transcriber.cpp
  USES lockfilter_perfdata lockfilter_session lockfilter_unwind)
target_link_libraries(lockfilter_record PRIVATE record_skeleton record_holds_skeleton record_scan_skeleton
  PkgConfig::libtraceevent)
