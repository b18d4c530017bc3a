find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

lockfilter_executable(lockfilter_cli
  SOURCES
    command.cpp
    command_line.cpp
    main.cpp
    output.cpp
    report.cpp
    stop_signals.cpp
    workload.cpp
  USES
    lockfilter_base
    lockfilter_report
    CLI11::CLI11
    fmt::fmt
    nlohmann_json::nlohmann_json)
target_compile_definitions(lockfilter_cli PRIVATE LOCKFILTER_VERSION="${PROJECT_VERSION}")
set_target_properties(lockfilter_cli PROPERTIES OUTPUT_NAME lockfilter RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS lockfilter_cli)
