find_package(fmt REQUIRED)

lockfilter_library(lockfilter_waits
  SOURCES
    account.cpp
    activity.cpp
    advice.cpp
    findings.cpp
    history.cpp
    ledger.cpp
    locks.cpp
    long_waits.cpp
    stacks.cpp
    text.cpp
    times.cpp
    totals.cpp
    unnamed_holds.cpp
  USES lockfilter_report fmt::fmt-header-only)
