# Debian's assembler makes SFrame version 1. fixtures/ holds programs with the later versions.
set(fixtures ${CMAKE_CURRENT_SOURCE_DIR}/fixtures)
function(unwind_fixture name)
  set(sources ${fixtures}/frames.c ${fixtures}/far.c)
  add_custom_command(OUTPUT ${name} COMMAND gcc -O2 -Wl,-z,lazy ${ARGN} ${sources} -o ${name} DEPENDS ${sources} VERBATIM)
endfunction()
unwind_fixture(v1-bfd -Wa,--gsframe -fuse-ld=bfd -T ${fixtures}/far.ld)
unwind_fixture(v1-lld -Wa,--gsframe -fuse-ld=lld -T ${fixtures}/far.ld)
unwind_fixture(v1-gold -Wa,--gsframe -fuse-ld=gold -Wl,--section-start=.text=0x10000,--section-start=.far=0x14000000)
unwind_fixture(frame-pointers -fno-omit-frame-pointer)
add_custom_target(unwind_fixtures DEPENDS v1-bfd v1-gold v1-lld frame-pointers)

lockfilter_library(unwind_reference SOURCES libdw_unwinder.cpp tracee.cpp USES lockfilter_unwind)

lockfilter_test(unwind_test
  SOURCES binaries_test.cpp naming_test.cpp sframe_test.cpp unwinder_test.cpp
  USES lockfilter_perfdata unwind_reference
  NATIVE SANITIZED)
add_dependencies(unwind_test unwind_fixtures)

add_custom_command(OUTPUT stacks DEPENDS ${fixtures}/stacks.c VERBATIM
  COMMAND ${gcc} -O2 -fomit-frame-pointer -fno-optimize-sibling-calls -fno-ipa-cp -Wa,--gsframe ${fixtures}/stacks.c -o stacks)
add_custom_target(stacks_fixture DEPENDS stacks)
lockfilter_test(stacks_test SOURCES stacks_test.cpp USES record_support NATIVE)
lockfilter_test(stacks_guest_test SOURCES stacks_guest_test.cpp USES record_support)
add_dependencies(stacks_test stacks_fixture)
add_dependencies(stacks_guest_test stacks_fixture)
