lockfilter_test(why_test
  SOURCES command_test.cpp kinds_test.cpp pass_test.cpp readers_test.cpp readings_test.cpp stalls_test.cpp
  USES blame_support lockfilter_sample truth_support tests_by_place
  NATIVE BLAMES LONG NativeRenames.*)
add_dependencies(why_test cued stalls)
