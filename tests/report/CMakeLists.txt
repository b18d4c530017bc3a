lockfilter_test(report_test
  SOURCES activity_test.cpp breakdown_test.cpp formats_test.cpp holds_test.cpp perf_recordings_test.cpp
    perfdata_test.cpp story.cpp
  USES lockfilter_report
  NATIVE SANITIZED)
