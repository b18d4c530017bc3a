find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)

lockfilter_page(incidents)
lockfilter_library(lockfilter_incidents FOLDER . USES lockfilter_waits fmt::fmt-header-only nlohmann_json::nlohmann_json ZLIB::ZLIB)
target_include_directories(lockfilter_incidents PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
# Most of it is the JSON library's templates, which take long to optimise.
target_compile_options(lockfilter_incidents PRIVATE $<$<CONFIG:Release>:-O1>)
