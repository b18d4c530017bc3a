// What a process has in its memory. Reading that takes its mmap_lock, and its files may be on a disk that is
// stuck, so a helper thread does both.
#pragma once

#include <chrono>
#include <map>
#include <memory>

#include "base/helper_thread.hpp"
#include "filter/compile/machine.hpp"

namespace lockfilter {

/// As much of `size` bytes as could be read.
std::string read_memory(HelperThread& helper, int tid, Address address, std::size_t size);

/// Finds the variables of processes' programs and libraries, by their symbols.
class ProcessVariables {
 public:
  ProcessVariables();

  /// Throws unless exactly one has that name.
  Machine::Variable named(int pid, const std::string& name);
  /// "cache_mutex", or "cache+8" inside one. Empty if it is in none, or if others have the same name.
  std::string name_at(int pid, Address address);

 private:
  struct Files;

  std::shared_ptr<Files> files_;  ///< The helper's alone.
  HelperThread helper_;
};

}  // namespace lockfilter
