# Settings that every target of ours shares. Includes are spelled from the top of the tree.
add_library(lockfilter_settings INTERFACE)
target_include_directories(lockfilter_settings INTERFACE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(lockfilter_settings INTERFACE LOCKFILTER_VERSION="${PROJECT_VERSION}" ZLIB_CONST)
target_compile_options(lockfilter_settings INTERFACE
  -Wall -Wextra -Wshadow -Wno-missing-field-initializers
  # GCC 12 sees overlapping copies in std::string's operator+ (GCC bug 105651).
  $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict>
  $<$<BOOL:${LOCKFILTER_WERROR}>:-Werror>)

# GCC spends a sixth of its time on collecting garbage. This lets it take up to 1 GiB first.
if(LOCKFILTER_TESTS)
  target_compile_options(lockfilter_settings INTERFACE $<$<CXX_COMPILER_ID:GNU>:--param=ggc-min-heapsize=1048576>)
endif()

if(LOCKFILTER_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_compile_options(lockfilter_settings INTERFACE ${sanitizers} -gline-tables-only -D_GLIBCXX_ASSERTIONS)
  target_link_options(lockfilter_settings INTERFACE ${sanitizers})
endif()

# Both take SOURCES, or a FOLDER for all the .cpp files in it, and perhaps USES.
macro(lockfilter_parse_target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FOLDER;SOURCES;USES")
  foreach(folder IN LISTS arg_FOLDER)
    cmake_path(ABSOLUTE_PATH folder NORMALIZE)
    file(GLOB found CONFIGURE_DEPENDS ${folder}/*.cpp)
    list(APPEND arg_SOURCES ${found})
  endforeach()
endmacro()

function(lockfilter_library name)
  lockfilter_parse_target()
  add_library(${name} STATIC ${arg_SOURCES})
  target_link_libraries(${name} PUBLIC ${arg_USES} PRIVATE lockfilter_settings)
  if(name MATCHES ^lockfilter_)
    set_property(GLOBAL APPEND PROPERTY lockfilter_libraries ${name})
  endif()
endfunction()

function(lockfilter_executable name)
  lockfilter_parse_target()
  add_executable(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_USES} lockfilter_settings)
endfunction()
