find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

lockfilter_library(lockfilter_waits
  SOURCES
    account.cpp
    activity.cpp
    advice.cpp
    chain_text.cpp
    chains.cpp
    explained_waits.cpp
    findings.cpp
    flame_graph.cpp
    json.cpp
    report.cpp
    restore.cpp
    root.cpp
    history.cpp
    holders.cpp
    incidents.cpp
    ledger.cpp
    locks.cpp
    look.cpp
    look_text.cpp
    loss_text.cpp
    stacks.cpp
    sums.cpp
    text.cpp
    timeline.cpp
    times.cpp
    totals.cpp
    trees.cpp
    unnamed_holds.cpp
  USES lockfilter_report fmt::fmt-header-only nlohmann_json::nlohmann_json)
