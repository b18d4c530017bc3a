lockfilter_library(lockfilter_base SOURCES file.cpp process.cpp suggest.cpp system_error.cpp text.cpp)
