add_executable(waiters waiters.cpp)
target_link_libraries(waiters PRIVATE lockfilter_settings)
target_compile_options(waiters PRIVATE -O1)

lockfilter_test(wakers_test SOURCES peers_test.cpp runtimes_test.cpp servers_test.cpp USES blame_support tests_by_place)
add_dependencies(wakers_test mutexes waiters)
set(quick */relayed:*/stdio:*/tcp:*/full_pipe:*Peers.*)
lockfilter_add_test(wakers_test wakers_test --gtest_filter=${quick} PROPERTIES LABELS native RESOURCE_LOCK waits COST 1500)
lockfilter_add_test(wakers_test-long wakers_test --gtest_filter=Of/*-${quick} PROPERTIES LABELS long RESOURCE_LOCK waits COST 1500)

# Only for "./dev test --full", which installs the compilers.
lockfilter_add_test(runtime_programs ${CMAKE_CURRENT_SOURCE_DIR}/build-programs PROPERTIES FIXTURES_SETUP runtime_programs COST 2000)
lockfilter_add_test(postgres ${PROJECT_SOURCE_DIR}/tools/fetch-program "postgresql-(client-)?[0-9]+" ${PROJECT_BINARY_DIR}/postgres
  PROPERTIES FIXTURES_SETUP postgres COST 2000)
lockfilter_add_test(memcached ${PROJECT_SOURCE_DIR}/tools/fetch-program memcached ${PROJECT_BINARY_DIR}/memcached
  PROPERTIES FIXTURES_SETUP memcached COST 2000)
lockfilter_add_test(runtimes_test wakers_test --gtest_filter=-Of/*:*Peers.* PROPERTIES RESOURCE_LOCK waits COST 1500)
if(TEST runtimes_test)
  set_property(TEST runtimes_test PROPERTY FIXTURES_REQUIRED runtime_programs postgres memcached nginx prometheus)
endif()
