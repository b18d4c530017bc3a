lockfilter_executable(staged SOURCES staged.cpp)

# Stripped, as such programs mostly are.
add_custom_command(OUTPUT rust_locks DEPENDS rust_locks.rs VERBATIM
  COMMAND ${rustc} -C opt-level=2 -C strip=symbols -o rust_locks ${CMAKE_CURRENT_SOURCE_DIR}/rust_locks.rs)
add_custom_target(rust_locks_program DEPENDS rust_locks)

lockfilter_test(answers_test
  SOURCES kernel_test.cpp limits_test.cpp silence_test.cpp stage.cpp user_locks_test.cpp
  USES blame_support record_support truth_support lockfilter_output lockfilter_record lockfilter_snapshot tests_by_place
  NATIVE BLAMES LONG RandomStalls.*)
add_dependencies(answers_test cued mutexes rust_locks_program staged)
