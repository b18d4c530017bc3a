find_program(LOCKFILTER_CLANG NAMES clang clang-14 REQUIRED)
find_program(LOCKFILTER_BPFTOOL bpftool PATHS /usr/sbin REQUIRED)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  set(bpf_target arm64)
else()
  set(bpf_target x86)
endif()
set(LOCKFILTER_BPF_FLAGS
  -target bpf -mcpu=v3 -std=gnu11 -O2 -g -Wall -Wextra -D__TARGET_ARCH_${bpf_target}
  -fdebug-prefix-map=${PROJECT_SOURCE_DIR}/= -fdebug-compilation-dir=.
  -I${PROJECT_SOURCE_DIR} -idirafter ${CMAKE_SYSROOT}/usr/include/${CMAKE_LIBRARY_ARCHITECTURE})
if(CMAKE_SYSROOT)
  list(APPEND LOCKFILTER_BPF_FLAGS --sysroot=${CMAKE_SYSROOT})
endif()
if(LOCKFILTER_WERROR)
  list(APPEND LOCKFILTER_BPF_FLAGS -Werror)
endif()
list(JOIN LOCKFILTER_BPF_FLAGS "\n" flags)
file(WRITE ${PROJECT_BINARY_DIR}/bpf-flags.txt "${flags}\n") # for tools/lint

# lockfilter_skeleton([FOLDER/]NAME): compiles NAME.bpf.c. Targets that link NAME_skeleton can include
# <NAME.skel.h>, which embeds the object and declares struct NAME_bpf.
function(lockfilter_skeleton path)
  cmake_path(GET path FILENAME name)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/skeletons)
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/${path}.bpf.c)
  file(MAKE_DIRECTORY ${folder})
  add_custom_command(
    OUTPUT ${folder}/${name}.skel.h
    COMMAND ${LOCKFILTER_CLANG} ${LOCKFILTER_BPF_FLAGS} -MD -MF ${name}.d -MT ${folder}/${name}.skel.h
            -c ${source} -o ${name}.dwarf.o
    COMMAND ${LOCKFILTER_BPFTOOL} gen object ${name}.bpf.o ${name}.dwarf.o # drops DWARF, keeps BTF
    COMMAND ${LOCKFILTER_BPFTOOL} gen skeleton ${name}.bpf.o name ${name}_bpf > ${name}.skel.h
    DEPENDS ${source}
    DEPFILE ${folder}/${name}.d
    WORKING_DIRECTORY ${folder}
    COMMENT "Building BPF skeleton ${name}"
    VERBATIM)
  add_library(${name}_skeleton INTERFACE ${folder}/${name}.skel.h)
  target_include_directories(${name}_skeleton SYSTEM INTERFACE ${folder})
  target_link_libraries(${name}_skeleton INTERFACE PkgConfig::libbpf)
  add_dependencies(lockfilter_generated ${name}_skeleton)
endfunction()

# All that must exist before the sources can be linted.
add_custom_target(lockfilter_generated)
