lockfilter_test(resources_test SOURCES spinners_test.cpp storms_test.cpp users_test.cpp words_test.cpp
  USES blame_support record_support truth_support tests_by_place
  NATIVE BLAMES LONG *NativeStorm*)
add_dependencies(resources_test cued stalls)
