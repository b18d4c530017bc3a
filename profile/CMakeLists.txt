add_subdirectory(unwind)
add_subdirectory(perfdata)
add_subdirectory(report)
