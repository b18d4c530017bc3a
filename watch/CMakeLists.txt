lockfilter_library(lockfilter_watch SOURCES hooks.cpp modules.cpp sweeper.cpp task_list.cpp watcher.cpp USES lockfilter_blame)
target_link_libraries(lockfilter_watch PRIVATE sweep_skeleton)
