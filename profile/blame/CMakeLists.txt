lockfilter_library(lockfilter_blame
  SOURCES
    account.cpp
    investigation.cpp
    ledger.cpp
    names.cpp
    old_waits.cpp
    probes.cpp
    recording.cpp
    timers.cpp
    tracking.cpp
  USES lockfilter_record)
target_link_libraries(lockfilter_blame PRIVATE blame_skeleton)
