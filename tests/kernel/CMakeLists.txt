find_package(rapidcheck REQUIRED)
lockfilter_skeleton(verdict)

lockfilter_executable(static_program SOURCES static_program.c)
target_link_options(static_program PRIVATE -static)

# What needs no hooks and no module.
lockfilter_test(kernel_test
  SOURCES
    attach_test.cpp
    command_test.cpp
    evaluator_test.cpp
    fields_test.cpp
    interpreter.cpp
  USES lockfilter_attach verdict_skeleton rapidcheck
  NATIVE)
add_dependencies(kernel_test own_event static_program)
