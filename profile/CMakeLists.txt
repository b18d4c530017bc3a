add_subdirectory(unwind)
add_subdirectory(perfdata)
add_subdirectory(record)
add_subdirectory(report)
