find_package(GTest REQUIRED)
find_package(nlohmann_json REQUIRED)

add_subdirectory(support)

# lockfilter_test(NAME SOURCES ... [USES ...] [NATIVE] [GUESTS ...]): one GoogleTest program.
# It runs on the host, unless GUESTS names kernels to run it on; NATIVE then adds the host again.
function(lockfilter_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "NATIVE" "" "SOURCES;USES;GUESTS")
  lockfilter_executable(${name} SOURCES ${arg_SOURCES} USES ${arg_USES} test_support)
  target_precompile_headers(${name} REUSE_FROM test_support)
  add_dependencies(${name} lockfilter_cli)
  # A skipped test proves nothing, so it fails.
  set(properties FAIL_REGULAR_EXPRESSION "\\[  SKIPPED \\]" TIMEOUT 900)
  if(arg_NATIVE OR NOT arg_GUESTS)
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES LABELS native ${properties})
  endif()
  foreach(guest IN LISTS arg_GUESTS)
    add_test(NAME ${name}@${guest} COMMAND ${PROJECT_SOURCE_DIR}/tools/guest ${guest} $<TARGET_FILE:${name}>)
    set_tests_properties(${name}@${guest} PROPERTIES LABELS guest ${properties})
  endforeach()
endfunction()

add_subdirectory(base)
add_subdirectory(unwind)
add_subdirectory(report)
add_subdirectory(record)
add_subdirectory(blame)
add_subdirectory(grammar)
add_subdirectory(held)
add_subdirectory(kernel)
add_subdirectory(offline)
