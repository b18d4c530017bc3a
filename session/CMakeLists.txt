lockfilter_library(lockfilter_session
  SOURCES
    cgroups.cpp
    checks.cpp
    clock.cpp
    cpus.cpp
    event_loop.cpp
    followed_target.cpp
    limits.cpp
    lock_names.cpp
    members.cpp
    object_names.cpp
    objects.cpp
    paths.cpp
    symbols.cpp
    target.cpp
    timers.cpp
  USES lockfilter_attach)
