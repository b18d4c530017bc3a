# Only for "./dev test --full": our pages in Chromium, our traces in Chrome's trace engine, and our profiles in Go's pprof.
lockfilter_add_test(go ${PROJECT_SOURCE_DIR}/tools/fetch-program "golang-1[.][0-9]+-go" ${PROJECT_BINARY_DIR}/go
  PROPERTIES FIXTURES_SETUP viewers COST 2000)
lockfilter_add_test(node_modules ${CMAKE_CURRENT_SOURCE_DIR}/prepare PROPERTIES FIXTURES_SETUP viewers COST 2000)
lockfilter_add_test(viewers_test env SOURCE_DIR=${PROJECT_SOURCE_DIR} BINARY_DIR=${PROJECT_BINARY_DIR}
  sh -c "node pages.test.js && node formats.test.js"
  PROPERTIES FIXTURES_REQUIRED viewers RESOURCE_LOCK waits COST 1500)
