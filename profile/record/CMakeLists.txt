find_package(Threads REQUIRED)
pkg_check_modules(libtraceevent REQUIRED IMPORTED_TARGET libtraceevent)

lockfilter_library(lockfilter_record
  SOURCES
    cgroups.cpp
    event_filter.cpp
    events.cpp
    kernel_frames.cpp
    lock_names.cpp
    off_cpu.cpp
    probes.cpp
    processes.cpp
    recorder.cpp
    rings.cpp
    running_maps.cpp
    sampling.cpp
    target.cpp
    tracepoint.cpp
    transcriber.cpp
  USES lockfilter lockfilter_perfdata)
target_link_libraries(lockfilter_record PRIVATE record_skeleton record_scan_skeleton PkgConfig::libtraceevent Threads::Threads)
