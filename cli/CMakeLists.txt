find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

# The command carries this library inside it, so that it stays one relocatable file.
add_library(lockfilter_shim MODULE shim/shim.c)
target_link_libraries(lockfilter_shim PRIVATE lockfilter_settings ${CMAKE_DL_LIBS})
target_link_options(lockfilter_shim PRIVATE -s)
set(shim ${CMAKE_CURRENT_BINARY_DIR}/liblockfilter_shim.so)
set_source_files_properties(preload.cpp PROPERTIES OBJECT_DEPENDS ${shim} SKIP_UNITY_BUILD_INCLUSION ON)

lockfilter_executable(lockfilter_cli FOLDER .
  USES
    lockfilter_attach
    lockfilter_sample
    lockfilter_output
    lockfilter_record
    lockfilter_report
    lockfilter_watch
    CLI11::CLI11
    nlohmann_json::nlohmann_json)
target_compile_definitions(lockfilter_cli PRIVATE LOCKFILTER_SHIM="${shim}")
add_dependencies(lockfilter_cli lockfilter_shim)
# Nothing here is hot, and most of it is the templates of libraries, which take long to optimise.
target_compile_options(lockfilter_cli PRIVATE $<$<CONFIG:Release>:-O1>)
set_source_files_properties(command_line.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_UNITY_BUILD_INCLUSION ON)
set_target_properties(lockfilter_cli PROPERTIES OUTPUT_NAME lockfilter RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS lockfilter_cli COMPONENT command)
