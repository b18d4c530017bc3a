lockfilter_library(lockfilter_base SOURCES file.cpp suggest.cpp system_error.cpp text.cpp)
