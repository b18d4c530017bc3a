# The "package" target, on Debian. options.cmake picks each package's components.

# Only in the .deb.
install(FILES completion.zsh RENAME _lockfilter DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions
  COMPONENT debian EXCLUDE_FROM_ALL)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE RENAME copyright TYPE DOC COMPONENT debian EXCLUDE_FROM_ALL)

# Only in the tarball: the command, linked statically, and what the library needs beyond any base system.
pkg_check_modules(all REQUIRED libbpf libdw libtraceevent libzstd)
get_property(libraries GLOBAL PROPERTY lockfilter_libraries)
list(TRANSFORM libraries REPLACE ".+" "$<TARGET_OBJECTS:\\0>" OUTPUT_VARIABLE objects)
add_executable(lockfilter_static no_dlopen.c $<TARGET_OBJECTS:lockfilter_cli> ${objects})
if(libelf_VERSION VERSION_EQUAL 0.192)
  target_sources(lockfilter_static PRIVATE elfutils_trees.c)
endif()
target_link_libraries(lockfilter_static PRIVATE lockfilter_settings ${all_STATIC_LIBRARIES} ${LOCKFILTER_LIBIBERTY})
target_link_options(lockfilter_static PRIVATE -static-pie LINKER:--wrap=dlopen)
set_target_properties(lockfilter_static PROPERTIES OUTPUT_NAME lockfilter LINKER_LANGUAGE CXX UNITY_BUILD OFF)
install(TARGETS lockfilter_static COMPONENT tarball EXCLUDE_FROM_ALL)

foreach(soname libbpf.so.1 libelf.so.1)
  file(REAL_PATH ${CMAKE_SYSROOT}/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/${soname} file)
  install(FILES ${file} RENAME ${soname} DESTINATION ${CMAKE_INSTALL_LIBDIR}/lockfilter
    COMPONENT tarball EXCLUDE_FROM_ALL)
endforeach()
foreach(package libbpf-dev libbz2-dev libc6-dev libcli11-dev libdw-dev libfmt-dev libiberty-dev liblzma-dev
                libprotozero-dev libstdc++6 libtraceevent-dev libzstd-dev nlohmann-json3-dev tao-pegtl-dev zlib1g-dev)
  file(REAL_PATH ${CMAKE_SYSROOT}/usr/share/doc/${package}/copyright file)
  install(FILES ${file} RENAME ${package} DESTINATION ${CMAKE_INSTALL_DOCDIR}/licences
    COMPONENT tarball EXCLUDE_FROM_ALL)
endforeach()

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_LIST_DIR}/options.cmake)
set(CPACK_PACKAGE_FILE_NAME lockfilter-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
set(CPACK_ARCHIVE_COMPONENT_INSTALL ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_MAINTAINER "The lockfilter project")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
  "Finds which kernel locks cost waiting, who held them and what they were doing,\nand filters perf samples by the locks that are held.")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libdebuginfod1, linux-perf")
if(CMAKE_CROSSCOMPILING)
  # dpkg-shlibdeps knows only the libraries that are installed. These are Debian 12's.
  set(CPACK_DEBIAN_PACKAGE_ARCHITECTURE arm64)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS
    "libbpf1 (>= 1:1.1), libc6 (>= 2.36), libdw1, libelf1, libgcc-s1, libstdc++6 (>= 12), libtraceevent1, libzstd1, zlib1g")
else()
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
endif()
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
include(CPack)
