add_executable(mutexes mutexes.cpp)
target_link_libraries(mutexes PRIVATE lockfilter_settings)
target_compile_options(mutexes PRIVATE -O1 -g)

add_custom_command(OUTPUT rust_mutex DEPENDS rust_mutex.rs VERBATIM
  COMMAND ${rustc} -C opt-level=1 -o rust_mutex ${CMAKE_CURRENT_SOURCE_DIR}/rust_mutex.rs)
add_custom_target(rust_mutex_program DEPENDS rust_mutex)

lockfilter_test(unreported_test
  SOURCES files_test.cpp filters_test.cpp futexes_test.cpp kernel_objects_test.cpp
  USES blame_support record_support truth_support tests_by_place
  NATIVE BLAMES LONG NativeReuse.*:*/recursive:*/adaptive:*/robust:*/heap:*/standard:*/writers:*/posix:*/ofd)
add_dependencies(unreported_test mutexes rust_mutex_program stalls)
