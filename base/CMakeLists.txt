lockfilter_library(lockfilter_base
  SOURCES file.cpp perf_event_open.cpp privilege.cpp process.cpp suggest.cpp system_error.cpp text.cpp)
