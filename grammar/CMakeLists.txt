find_package(pegtl 3.2 REQUIRED)

lockfilter_library(lockfilter_grammar
  SOURCES canonical.cpp comparison.cpp fields.cpp lock_names.cpp lock_test.cpp parse.cpp
  USES lockfilter_arch)
target_link_libraries(lockfilter_grammar PRIVATE taocpp::pegtl)
