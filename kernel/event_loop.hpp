#pragma once

#include <chrono>
#include <set>
#include <vector>

namespace lockfilter::kernel {

/// One turn of a command's loop: waits until any of `fds` can be read or has ended, or until `timeout` is
/// up, and returns those that can. A negative one is passed over.
std::set<int> await_readable(const std::vector<int>& fds, std::chrono::milliseconds timeout);

}  // namespace lockfilter::kernel
