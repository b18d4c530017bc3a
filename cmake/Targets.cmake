# Settings that every target of ours shares. Includes are spelled from the top of the tree.
add_library(lockfilter_settings INTERFACE)
target_include_directories(lockfilter_settings INTERFACE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_compile_options(lockfilter_settings INTERFACE
  -Wall -Wextra -Wshadow -Wno-missing-field-initializers
  # GCC 12 sees overlapping copies in std::string's operator+ (GCC bug 105651).
  $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>
  $<$<BOOL:${LOCKFILTER_WERROR}>:-Werror>)

# lockfilter_library(NAME SOURCES ... [USES ...]): the static library of one folder.
function(lockfilter_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES")
  add_library(${name} STATIC ${arg_SOURCES})
  target_link_libraries(${name} PUBLIC ${arg_USES} PRIVATE lockfilter_settings)
endfunction()

# lockfilter_executable(NAME SOURCES ... [USES ...])
function(lockfilter_executable name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES")
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_USES} lockfilter_settings)
endfunction()
