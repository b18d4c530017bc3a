lockfilter_test(grammar_test SOURCES manual_test.cpp parse_test.cpp USES lockfilter_grammar NATIVE SANITIZED)
