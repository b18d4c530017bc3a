find_package(pegtl 3.2 REQUIRED)

lockfilter_library(lockfilter_grammar FOLDER . USES lockfilter_arch)
target_link_libraries(lockfilter_grammar PRIVATE taocpp::pegtl)
