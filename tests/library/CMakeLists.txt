lockfilter_test(library_test SOURCES c_api_test.cpp exports_test.cpp USES lockfilter::lockfilter NATIVE SANITIZED)
target_compile_definitions(library_test PRIVATE LOCKFILTER_LIBRARY="$<TARGET_FILE:lockfilter>")
