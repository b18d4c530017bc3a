lockfilter_library(lockfilter_blame
  SOURCES investigation.cpp live_kernel.cpp probes.cpp recording.cpp selection.cpp user_stacks.cpp
  USES lockfilter_record lockfilter_session lockfilter_waits)
target_link_libraries(lockfilter_blame PRIVATE blame_skeleton)
