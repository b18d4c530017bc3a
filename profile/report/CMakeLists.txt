find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)
pkg_check_modules(libdw REQUIRED IMPORTED_TARGET libdw)

# lockfilter_page([FOLDER/]NAME): makes <NAME_page.hpp> from NAME.html, in which @flame_graph_js@ and its like stand for the files here.
function(lockfilter_page path)
  cmake_path(GET path FILENAME name)
  set(here ${CMAKE_CURRENT_FUNCTION_LIST_DIR})
  file(READ ${here}/page_head.html page_head)
  file(READ ${here}/flame_graph.css flame_graph_css)
  file(READ ${here}/flame_graph.js flame_graph_js)
  file(READ ${here}/flame_graph_parts.html flame_graph_parts)
  file(READ ${path}.html page)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
    ${path}.html ${here}/page_head.html ${here}/flame_graph.css ${here}/flame_graph.js ${here}/flame_graph_parts.html)
  string(CONFIGURE "${page}" page @ONLY)
  file(CONFIGURE OUTPUT ${name}_page.hpp CONTENT "inline constexpr char @name@_page[] = R\"page(@page@)page\";\n" @ONLY)
endfunction()

lockfilter_page(flame_graph)

lockfilter_library(lockfilter_report FOLDER . USES lockfilter_perfdata lockfilter_unwind nlohmann_json::nlohmann_json PkgConfig::libdw PkgConfig::libelf ZLIB::ZLIB)
target_include_directories(lockfilter_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
