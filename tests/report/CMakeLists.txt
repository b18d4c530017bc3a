lockfilter_test(report_test
  SOURCES formats_test.cpp perfdata_test.cpp story.cpp
  USES lockfilter_report
  NATIVE SANITIZED)

# Public recordings by many versions of perf. The folder holds samples.tsv: a file and its sample count a line.
if(DEFINED ENV{LOCKFILTER_PERF_DATA})
  lockfilter_test(public_recordings_test SOURCES public_recordings_test.cpp USES lockfilter_report
    NATIVE SANITIZED PROPERTIES ENVIRONMENT LOCKFILTER_PERF_DATA=$ENV{LOCKFILTER_PERF_DATA})
endif()
