find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)

lockfilter_library(lockfilter_stalls FOLDER model attribution USES lockfilter_report)

lockfilter_page(incidents/incidents incidents/incidents.css incidents/incidents.js incidents/lanes.js)
lockfilter_library(lockfilter_output FOLDER output incidents
  USES lockfilter_stalls nlohmann_json::nlohmann_json ZLIB::ZLIB)
target_include_directories(lockfilter_output PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
# Most of it is the JSON library's templates, which take long to optimise.
target_compile_options(lockfilter_output PRIVATE $<$<CONFIG:Release>:-O1>)

lockfilter_library(lockfilter_snapshot FOLDER tasks kinds snapshot USES lockfilter_kernel lockfilter_stalls)
target_link_libraries(lockfilter_snapshot PRIVATE why_skeleton)

lockfilter_library(lockfilter_sample FOLDER sample USES lockfilter_output lockfilter_record lockfilter_snapshot)
target_link_libraries(lockfilter_sample PRIVATE blame_skeleton)

lockfilter_library(lockfilter_watch FOLDER watch USES lockfilter_sample)
target_link_libraries(lockfilter_watch PRIVATE scan_skeleton)
