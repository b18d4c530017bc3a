# "./dev test --full" builds the packages first.
lockfilter_test(package_test
  SOURCES completion_test.cpp consumers_test.cpp contents_test.cpp packages.cpp
  USES lockfilter_grammar tests_by_place
  NATIVE)
