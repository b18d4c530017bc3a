lockfilter_test(base_test SOURCES helper_thread_test.cpp layering_test.cpp manual_test.cpp text_test.cpp NATIVE SANITIZED)

# TSan cannot share a program with ASan, so this has its own copy of the code that runs threads.
if(LOCKFILTER_SANITIZE)
  file(GLOB base_sources ${PROJECT_SOURCE_DIR}/base/*.cpp)
  add_executable(threads_test helper_thread_test.cpp ../watch/writer_test.cpp ../support/process.cpp
    ${PROJECT_SOURCE_DIR}/stalls/incidents/background_writer.cpp ${base_sources})
  target_include_directories(threads_test PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
  target_compile_definitions(threads_test PRIVATE LOCKFILTER_BINARY_DIR="${PROJECT_BINARY_DIR}")
  target_compile_options(threads_test PRIVATE -fsanitize=thread -gline-tables-only)
  target_link_libraries(threads_test PRIVATE GTest::gmock_main fmt::fmt-header-only ${LOCKFILTER_LIBIBERTY} -fsanitize=thread)
  set_target_properties(threads_test PROPERTIES EXPORT_COMPILE_COMMANDS OFF) # Other targets have these files linted.
  add_dependencies(sanitized_tests threads_test)
  # TSan's memory has fixed addresses, which a kernel with wide randomization may have given away.
  lockfilter_add_test(threads_test+sanitizers env TSAN_OPTIONS=suppressions=${CMAKE_CURRENT_SOURCE_DIR}/tsan.supp
    setarch --addr-no-randomize $<TARGET_FILE:threads_test> PROPERTIES LABELS sanitizers)
endif()
