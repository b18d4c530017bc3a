lockfilter_test(base_test SOURCES helper_thread_test.cpp layering_test.cpp text_test.cpp NATIVE SANITIZED)
