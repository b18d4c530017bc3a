# A few locks and their users, compiled and linked as a kernel is. The tests know the order in which gcc puts them.
add_custom_command(OUTPUT tiny_vmlinux DEPENDS tiny_kernel.c VERBATIM
  COMMAND gcc -O2 -fno-toplevel-reorder -mcmodel=kernel -fno-pic -fno-stack-protector -nostdlib -static -no-pie
          -Wl,-Ttext-segment=0xffffffff81000000,--entry=_stext ${CMAKE_CURRENT_SOURCE_DIR}/tiny_kernel.c -o tiny_vmlinux)

add_custom_command(OUTPUT tiny_arm64_vmlinux DEPENDS tiny_arm64_kernel.s VERBATIM
  COMMAND ${LOCKFILTER_CLANG} --target=aarch64-linux-gnu -fuse-ld=lld -nostdlib -static
          -Wl,--image-base=0xffff800080000000,--entry=_stext,--no-relax ${CMAKE_CURRENT_SOURCE_DIR}/tiny_arm64_kernel.s -o tiny_arm64_vmlinux)

lockfilter_library(tiny_kernel SOURCES tiny_kernel.cpp tiny_vmlinux tiny_arm64_vmlinux USES lockfilter_compile test_support)

lockfilter_test(offline_test
  SOURCES arm64_test.cpp compile_test.cpp decoder_test.cpp events_test.cpp files_test.cpp
  USES lockfilter_attach tiny_kernel
  NATIVE SANITIZED)
