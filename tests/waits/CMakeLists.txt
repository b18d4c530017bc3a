lockfilter_test(waits_test
  SOURCES account_test.cpp chains_test.cpp clock_test.cpp json_test.cpp attributor_test.cpp snapshot_test.cpp releases_test.cpp text_test.cpp
    remedies_test.cpp wakers_test.cpp
  USES lockfilter_output
  NATIVE SANITIZED)
