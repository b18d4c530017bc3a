#include "kernel/clock.hpp"

#include <chrono>
#include <sstream>

#include "base/file.hpp"

namespace lockfilter::kernel {
namespace {

std::chrono::nanoseconds read_namespace_offset() {
  std::istringstream offsets(try_read_file("/proc/self/timens_offsets").value_or(""));  // "monotonic -5 100"
  std::string clock;
  std::int64_t seconds = 0, nanoseconds = 0;
  offsets >> clock >> seconds >> nanoseconds;
  return std::chrono::seconds{seconds} + std::chrono::nanoseconds{nanoseconds};
}

}  // namespace

std::uint64_t monotonic_time() {
  static const std::chrono::nanoseconds offset = read_namespace_offset();
  return (std::chrono::steady_clock::now().time_since_epoch() - offset).count();
}

}  // namespace lockfilter::kernel
