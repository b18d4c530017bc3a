lockfilter_library(lockfilter_why
  SOURCES
    file_locks.cpp
    fuse.cpp
    journal.cpp
    locks.cpp
    look.cpp
    lookup.cpp
    rcu.cpp
    retries.cpp
    scene.cpp
    second_look.cpp
    storage.cpp
    suspects.cpp
    unreported.cpp
    vfork.cpp
    viewer.cpp
    wait_queues.cpp
    work.cpp
  USES lockfilter_session lockfilter_waits)
target_link_libraries(lockfilter_why PRIVATE why_skeleton)
