// All of lockfilter's C++ API.
//
//   auto program = lockfilter::compile("lock_held(mmap_lock):W", lockfilter::Kernel::running());
//   lockfilter::Filter filter{program};
//   auto attachment = filter.attach(perf_fd);
#pragma once

#include "lockfilter/error.hpp"
#include "lockfilter/filter.hpp"
#include "lockfilter/kernel.hpp"
#include "lockfilter/lock.hpp"
#include "lockfilter/program.hpp"
