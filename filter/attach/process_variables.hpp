#pragma once

#include <chrono>
#include <memory>

#include "base/helper_thread.hpp"
#include "filter/attach/user_memory.hpp"

namespace lockfilter {

/// Finds the variables of processes' programs and libraries, by their symbols. Those files may be on a disk
/// that is stuck, so a helper thread reads them.
class ProcessVariables {
 public:
  explicit ProcessVariables(const UserMemory& memory);

  /// Throws unless exactly one has that name.
  Machine::Variable named(int pid, Address mm, const std::string& name);
  /// "cache_mutex", or "cache+8" inside one. Empty if it is in none, or if others have the same name.
  std::string name_at(int pid, Address mm, Address address);
  /// The texts at those addresses, from the file that has the first of them. Empty if that cannot be read.
  std::vector<std::string> constants_at(int pid, Address mm, const std::vector<Address>& addresses);
  /// Whether Go's linker has made its program.
  bool runs_go(int pid);

 private:
  struct Files;

  /// The mappings of files that it runs code from. The answer is kept for a moment.
  const std::vector<UserMapping>& code_of(int pid, Address mm);

  const UserMemory& memory_;
  std::pair<int, Address> listed_;
  std::chrono::steady_clock::time_point listed_at_;
  std::vector<UserMapping> code_;
  std::shared_ptr<Files> files_;  ///< The helper's alone.
  HelperThread helper_;
};

}  // namespace lockfilter
