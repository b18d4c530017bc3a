find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)
pkg_check_modules(libdw REQUIRED IMPORTED_TARGET libdw)

# lockfilter_page([FOLDER/]NAME [PART...]): makes <NAME_page.hpp> from NAME.html. In that, @flame_graph_js@ and its like
# stand for the files here, and for those in PART.
function(lockfilter_page path)
  cmake_path(GET path FILENAME name)
  set(parts page_head.html flame_graph.css flame_graph.js flame_graph_parts.html)
  list(TRANSFORM parts PREPEND ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/)
  foreach(part ${parts} ${ARGN})
    cmake_path(GET part FILENAME file)
    string(MAKE_C_IDENTIFIER ${file} variable)
    file(READ ${part} ${variable})
  endforeach()
  file(READ ${path}.html page)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path}.html ${parts} ${ARGN})
  string(CONFIGURE "${page}" page @ONLY)
  file(CONFIGURE OUTPUT ${name}_page.hpp CONTENT "inline constexpr char @name@_page[] = R\"page(@page@)page\";\n" @ONLY)
endfunction()

lockfilter_page(flame_graph)

lockfilter_library(lockfilter_report FOLDER . USES lockfilter_perfdata lockfilter_unwind nlohmann_json::nlohmann_json PkgConfig::libdw PkgConfig::libelf ZLIB::ZLIB)
target_include_directories(lockfilter_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
