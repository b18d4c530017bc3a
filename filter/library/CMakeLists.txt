# The public library. The command and most tests link the same objects statically, to reach what is hidden here.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
add_library(lockfilter SHARED c_api.cpp)
add_library(lockfilter::lockfilter ALIAS lockfilter)
foreach(part base arch grammar kallsyms compile attach)
  target_sources(lockfilter PRIVATE $<TARGET_OBJECTS:lockfilter_${part}>)
endforeach()
target_link_libraries(lockfilter PRIVATE lockfilter_settings PkgConfig::libbpf PkgConfig::libelf ${LOCKFILTER_LIBIBERTY})
target_link_options(lockfilter PRIVATE LINKER:--version-script=${exports},--no-undefined-version)
target_include_directories(lockfilter INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(lockfilter INTERFACE cxx_std_20)
set_target_properties(lockfilter PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS ${exports}
  INSTALL_RPATH $ORIGIN/lockfilter) # where the tarball has libbpf

install(TARGETS lockfilter EXPORT lockfilter)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/lockfilter TYPE INCLUDE)

include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/lockfilter)
write_basic_package_version_file(lockfilter-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT lockfilter NAMESPACE lockfilter:: FILE lockfilter-config.cmake DESTINATION ${package_folder})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/lockfilter-config-version.cmake DESTINATION ${package_folder})

file(RELATIVE_PATH pkgconfig_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(lockfilter.pc.in lockfilter.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/lockfilter.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
