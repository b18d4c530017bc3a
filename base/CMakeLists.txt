find_package(Threads REQUIRED)

lockfilter_library(lockfilter_base
  SOURCES
    file.cpp
    helper_thread.cpp
    ownership.cpp
    perf_event_open.cpp
    privilege.cpp
    process.cpp
    suggest.cpp
    system_error.cpp
    text.cpp
  USES Threads::Threads)
