find_package(fmt REQUIRED)
find_package(ZLIB REQUIRED)
pkg_check_modules(libdw REQUIRED IMPORTED_TARGET libdw)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS flame_graph.html)
file(READ flame_graph.html page)
file(CONFIGURE OUTPUT flame_graph_page.hpp
  CONTENT "inline constexpr char flame_graph_page[] = R\"page(@page@)page\";\n" @ONLY)

lockfilter_library(lockfilter_report
  SOURCES elf_functions.cpp flame_graph.cpp grouping.cpp pprof.cpp profile.cpp symbolizer.cpp text.cpp
    breakdown.cpp causes.cpp containers.cpp file_search.cpp operations.cpp perf_map.cpp source_lines.cpp
    holds.cpp holds_text.cpp row_text.cpp task_groups.cpp user_frames.cpp
  USES lockfilter_perfdata lockfilter_unwind fmt::fmt-header-only PkgConfig::libdw PkgConfig::libelf ZLIB::ZLIB)
target_include_directories(lockfilter_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
