find_package(GTest REQUIRED)
find_package(nlohmann_json REQUIRED)

add_subdirectory(support)

# What the "sanitized" preset builds. Its tests are run with this tree's.
add_custom_target(sanitized_tests)
if(NOT LOCKFILTER_SANITIZE)
  file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/sanitized.cmake "subdirs(\"${PROJECT_BINARY_DIR}/sanitized\")\n")
  set_property(DIRECTORY PROPERTY TEST_INCLUDE_FILES ${CMAKE_CURRENT_BINARY_DIR}/sanitized.cmake)
endif()

# lockfilter_add_test(NAME COMMAND... [PROPERTIES ...])
function(lockfilter_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "PROPERTIES")
  if(LOCKFILTER_SANITIZE AND NOT name MATCHES "\\+sanitizers$")
    return()
  endif()
  add_test(NAME ${name} COMMAND ${arg_UNPARSED_ARGUMENTS})
  # A skipped test proves nothing, so it fails.
  set_tests_properties(${name} PROPERTIES FAIL_REGULAR_EXPRESSION "\\[  SKIPPED \\]" TIMEOUT 1500 ${arg_PROPERTIES})
endfunction()

# lockfilter_test(NAME SOURCES ... [USES ...] [NATIVE] [SANITIZED] [BLAMES]): one GoogleTest program. NATIVE runs it on the
# host, and SANITIZED there under ASan and UBSan. Guests.cmake says what runs in guests.
# BLAMES makes it take turns with its like on the host: blame keeps every task's waits, and one test makes more than fit.
# These start first, or they would be left to run one by one at the end.
function(lockfilter_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "NATIVE;SANITIZED;BLAMES" "" "FOLDER;SOURCES;USES")
  lockfilter_executable(${name} FOLDER ${arg_FOLDER} SOURCES ${arg_SOURCES} USES ${arg_USES} test_support)
  target_precompile_headers(${name} REUSE_FROM test_support)
  add_dependencies(${name} lockfilter_cli)
  if(arg_BLAMES)
    set(turns RESOURCE_LOCK waits COST 1500)
  endif()
  if(arg_NATIVE)
    lockfilter_add_test(${name} ${name} PROPERTIES LABELS native ${turns})
  endif()
  if(arg_SANITIZED AND LOCKFILTER_SANITIZE)
    add_dependencies(sanitized_tests ${name})
    lockfilter_add_test(${name}+sanitizers ${name} PROPERTIES LABELS sanitizers)
  endif()
endfunction()

add_subdirectory(base)
add_subdirectory(unwind)
add_subdirectory(report)
add_subdirectory(record)
add_subdirectory(waits)
add_subdirectory(replay)
add_subdirectory(grammar)
add_subdirectory(held)
add_subdirectory(blame)
add_subdirectory(why)
add_subdirectory(unreported)
add_subdirectory(watch)
add_subdirectory(answers)
add_subdirectory(kernel)
add_subdirectory(offline)
add_subdirectory(library)
add_subdirectory(released)
add_subdirectory(safety)
add_subdirectory(trust)
if(LOCKFILTER_PACKAGES)
  add_subdirectory(package)
endif()
if(LOCKFILTER_SANITIZE)
  add_subdirectory(fuzz)
endif()

lockfilter_add_test(demo sh -c "examples/demo.sh $0 2>&1" ${PROJECT_BINARY_DIR}
  PROPERTIES LABELS native RESOURCE_LOCK waits WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
  PASS_REGULAR_EXPRESSION "%  scraper.*cause: backup.*cause: sleeper.*mmap_lock.*cmake.*for the flame graph")
include(Guests.cmake)
