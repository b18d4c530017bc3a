lockfilter_library(lockfilter_blame
  SOURCES futexes.cpp instruments.cpp investigation.cpp last_look.cpp live_kernel.cpp probes.cpp recording.cpp selection.cpp
    user_stacks.cpp
  USES lockfilter_record lockfilter_session lockfilter_waits lockfilter_why)
target_link_libraries(lockfilter_blame PRIVATE blame_skeleton)
