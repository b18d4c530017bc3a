# The numbers of system calls come from the kernel's own headers.
foreach(bits 32 64)
  find_file(LOCKFILTER_UNISTD_${bits} asm/unistd_${bits}.h REQUIRED)
  file(STRINGS ${LOCKFILTER_UNISTD_${bits}} calls REGEX "^#define __NR_")
  list(TRANSFORM calls REPLACE "^#define __NR_([a-z0-9_]+) ([0-9]+).*" "{\"\\1\", \\2},")
  list(JOIN calls "\n" calls)
  file(CONFIGURE OUTPUT syscalls_${bits}.inc CONTENT "@calls@\n" @ONLY)
endforeach()

lockfilter_library(lockfilter_arch FOLDER . USES lockfilter_base)
target_include_directories(lockfilter_arch PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
