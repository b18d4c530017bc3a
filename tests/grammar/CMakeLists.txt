lockfilter_test(grammar_test SOURCES parse_test.cpp USES lockfilter_grammar)
