# A few locks and their users, compiled and linked as a kernel is.
add_executable(tiny_vmlinux tiny_kernel.c)
set_target_properties(tiny_vmlinux PROPERTIES POSITION_INDEPENDENT_CODE OFF)
target_compile_options(tiny_vmlinux PRIVATE -O2 $<$<C_COMPILER_ID:GNU>:-fno-toplevel-reorder> -mcmodel=kernel -fno-pic -fno-stack-protector)
target_link_options(tiny_vmlinux PRIVATE -nostdlib -static -no-pie -Wl,-Ttext-segment=0xffffffff81000000,--entry=_stext)

lockfilter_test(offline_test SOURCES compile_test.cpp decoder_test.cpp files_test.cpp tiny_kernel.cpp USES lockfilter)
add_dependencies(offline_test tiny_vmlinux)
