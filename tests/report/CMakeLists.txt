lockfilter_test(report_test
  SOURCES formats_test.cpp perf_recordings_test.cpp perfdata_test.cpp story.cpp
  USES lockfilter_report
  NATIVE SANITIZED)
