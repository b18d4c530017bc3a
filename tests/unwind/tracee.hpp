#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "profile/unwind/binaries.hpp"
#include "profile/unwind/unwinder.hpp"

namespace lockfilter::test {

/// A thread's registers and stack.
struct Capture {
  /// The ABI lets a function use this much below the stack pointer. The kernel's copies leave it out.
  static constexpr std::size_t red_zone = 128;

  std::array<std::uint64_t, unwind::reg::count> registers{};
  std::string memory;  ///< From the red zone up.

  unwind::Snapshot snapshot(std::size_t limit = std::string::npos) const {
    return {registers, std::string_view(memory).substr(red_zone, limit)};
  }
};

struct LoadedCode {
  unwind::AddressSpace::Region region;
  std::uint64_t load_address;  ///< Of its file's first segment.
};

/// A single-threaded child under ptrace. It is stopped between calls, and stays so just before it exits.
class Tracee {
 public:
  explicit Tracee(const std::vector<std::string>& command);
  Tracee(const Tracee&) = delete;
  Tracee& operator=(const Tracee&) = delete;
  ~Tracee();

  // Each returns false if it is about to exit.
  bool run_to_breakpoint();
  bool step();
  bool run_for(std::chrono::microseconds time);

  Capture capture() const;
  std::vector<LoadedCode> code(unwind::Binaries& binaries) const;

 private:
  bool wait();

  pid_t pid_;
  int pending_signal_ = 0;
};

unwind::AddressSpace address_space_of(const std::vector<LoadedCode>& code);

/// Calls `visit` with each line of /proc/PID/maps, and whether it is executable.
void for_each_mapping(pid_t pid, const std::function<void(const perfdata::Mmap&, bool)>& visit);

}  // namespace lockfilter::test
