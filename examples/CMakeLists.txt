lockfilter_executable(own_event SOURCES own_event.cpp USES lockfilter::lockfilter)
