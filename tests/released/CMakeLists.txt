lockfilter_test(released_test SOURCES released_test.cpp NATIVE)
add_dependencies(released_test stalls)
