#pragma once

#include <chrono>
#include <deque>
#include <memory>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "profile/perfdata/address_spaces.hpp"
#include "profile/perfdata/writer.hpp"
#include "profile/record/kept_sample.hpp"
#include "profile/record/mapped_files.hpp"

namespace lockfilter::record {

/// Follows the target's processes, and writes of them only what some sample needs. Most samples are
/// dropped, and so would be most of what perf writes about processes.
class Processes {
 public:
  explicit Processes(bool fill_build_id_cache) : files_(fill_build_id_cache) {}

  void add(perfdata::Mmap mmap);
  void add(const perfdata::Fork& fork);
  void add(const perfdata::Comm& comm);
  void add(const perfdata::Exit& exit);

  void find_mappings(KeptSample& kept);
  /// Writes the thread's name and those mappings, unless a reader has them.
  void introduce(const KeptSample& kept, perfdata::Writer& writer);

  MappedFiles& files() { return files_; }

 private:
  /// What a reader knows of a process.
  struct Introduced {
    std::unordered_map<std::int32_t, std::string> thread_names;
    std::unordered_set<std::shared_ptr<const perfdata::Mmap>> mmaps;
  };

  void forget(std::int32_t pid);

  perfdata::AddressSpaces spaces_;
  MappedFiles files_;
  std::unordered_map<std::int32_t, Introduced> introduced_;
  std::deque<std::int32_t> exiting_;
  std::chrono::nanoseconds began_ = std::chrono::system_clock::now().time_since_epoch();
};

}  // namespace lockfilter::record
