lockfilter_test(waits_test
  SOURCES account_test.cpp chains_test.cpp json_test.cpp ledger_test.cpp look_test.cpp releases_test.cpp text_test.cpp
  USES lockfilter_waits
  NATIVE SANITIZED)
