# Someone else's project. The test copies it, with our two examples, out of the checkout.
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES C)

if(FETCH_FROM)
  include(FetchContent)
  FetchContent_Declare(lockfilter GIT_REPOSITORY ${FETCH_FROM} GIT_TAG main)
  FetchContent_MakeAvailable(lockfilter)
else()
  find_package(lockfilter 0.1 REQUIRED)
endif()

add_executable(per_cpu per_cpu.c)
target_link_libraries(per_cpu PRIVATE lockfilter::lockfilter)

if(NOT C_ONLY)
  enable_language(CXX)
  add_executable(own_event own_event.cpp)
  target_link_libraries(own_event PRIVATE lockfilter::lockfilter)
endif()
