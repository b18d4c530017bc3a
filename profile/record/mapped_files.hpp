#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "profile/perfdata/records.hpp"
#include "profile/record/cache_filler.hpp"
#include "profile/unwind/address_space.hpp"
#include "profile/unwind/binaries.hpp"

namespace lockfilter::record {

/// Opens the files that processes run code from as soon as it hears of them, and sees to it that a
/// reader of the recording will find those same files.
class MappedFiles {
 public:
  struct Process {
    unwind::AddressSpace code;
    bool may_be_in_exec = false;  ///< Until exec returns, its registers are the old program's.
  };

  explicit MappedFiles(bool fill_cache);

  /// Gives `mmap` its build ID. If the file cannot be had, it marks the path so that no reader trusts it.
  void map(perfdata::Mmap& mmap);
  void fork(const perfdata::Fork& fork);
  void exec(std::int32_t pid) { processes_[pid] = {.may_be_in_exec = true}; }
  void forget(std::int32_t pid) { processes_.erase(pid); }

  /// Null for a kernel thread.
  Process* find(std::int32_t pid);

  std::shared_ptr<unwind::Binary> binary_at(std::int32_t pid, std::uint64_t address);
  /// For a mapping that is about to be written. `binary` is its file, or null.
  void publish(perfdata::Mmap& mmap, unwind::Binary* binary);

  bool is_filling_cache() { return cache_ && cache_->is_worth_waiting_for(); }
  /// Waits for the build-ID cache to be filled, and returns the warnings about files.
  std::vector<std::string> finish();

 private:
  unwind::Binaries binaries_;
  std::unordered_map<std::int32_t, Process> processes_;
  std::optional<CacheFiller> cache_;
  /// For each path, its build IDs, numbered as they were published.
  std::map<std::string, std::map<std::string, std::size_t>> builds_;
};

}  // namespace lockfilter::record
