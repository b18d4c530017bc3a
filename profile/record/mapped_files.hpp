#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "profile/perfdata/records.hpp"
#include "profile/unwind/address_space.hpp"
#include "profile/unwind/binaries.hpp"
#include "profile/unwind/build_id_cache.hpp"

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

  /// For a mapping that is about to be written, because a sample is at `address`.
  void publish(perfdata::Mmap& mmap, std::uint64_t address);

  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  void add_to_cache(const unwind::Binary& binary);

  unwind::Binaries binaries_;
  std::unordered_map<std::int32_t, Process> processes_;
  std::optional<unwind::BuildIdCache> cache_;
  /// For each path, its build IDs, numbered as they were published.
  std::map<std::string, std::map<std::string, std::size_t>> builds_;
  std::vector<std::string> warnings_;
};

}  // namespace lockfilter::record
