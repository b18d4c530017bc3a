find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

lockfilter_library(lockfilter_waits FOLDER . USES lockfilter_report fmt::fmt-header-only nlohmann_json::nlohmann_json)
