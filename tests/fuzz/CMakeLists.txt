get_property(libraries GLOBAL PROPERTY lockfilter_libraries)
list(FILTER libraries EXCLUDE REGEX "attach|kernel|record|snapshot|sample|watch") # no fuzzer reaches them
foreach(library IN LISTS libraries)
  target_compile_options(${library} PRIVATE -fsanitize=fuzzer-no-link)
  if(library MATCHES "report|stalls|output")
    # With the sanitizers, these would take minutes to optimise. They read no magic numbers, and tracing their
    # comparisons took a third of each run.
    target_compile_options(${library} PRIVATE -fno-sanitize-coverage=trace-cmp)
  else()
    target_compile_options(${library} PRIVATE -O1)
  endif()
endforeach()

function(lockfilter_fuzzer name)
  lockfilter_executable(${name}_fuzzer SOURCES ${name}.cpp ${ARGN})
  target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
  add_dependencies(sanitized_tests ${name}_fuzzer tiny_kernel unwind_fixtures)
  add_test(NAME ${name}_fuzzer COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run ${name})
  set_tests_properties(${name}_fuzzer PROPERTIES LABELS sanitizers COST 100)
endfunction()

lockfilter_fuzzer(call_sites USES lockfilter_kallsyms)
lockfilter_fuzzer(filter USES lockfilter_compile tiny_kernel)
lockfilter_fuzzer(report USES lockfilter_output)
lockfilter_fuzzer(kallsyms USES lockfilter_compile tiny_kernel)
lockfilter_fuzzer(perfdata USES lockfilter_report)
lockfilter_fuzzer(sframe USES lockfilter_unwind)
