lockfilter_test(base_test SOURCES layering_test.cpp text_test.cpp NATIVE SANITIZED)
