#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "profile/perfdata/address_spaces.hpp"
#include "profile/perfdata/kernel_functions.hpp"
#include "profile/report/elf_functions.hpp"
#include "profile/report/profile.hpp"

namespace lockfilter::report {

/// Turns a sample's addresses into frames. What it cannot name for certain stays an address.
class Symbolizer {
 public:
  /// Frames are kept in `frames`.
  explicit Symbolizer(std::set<Frame>& frames) : frames_(frames) {}

  void add(const perfdata::Mmap& mmap);
  void add(const perfdata::Fork& fork) { spaces_.fork(fork); }
  void add(const perfdata::KernelSymbol& symbol);
  void add(const perfdata::BuildId& file) { build_ids_[std::string(file.path)] = file.id; }
  void exec(std::int32_t pid) { spaces_.forget(pid); }

  /// Replaces the content of `stack`.
  void symbolize(const perfdata::Sample& sample, Stack& stack);

  /// Why some frames have no names.
  std::vector<std::string> warnings() const;

 private:
  struct File {
    std::optional<ElfFunctions> functions;
    std::unordered_map<std::uint64_t, const Frame*> frame_at_offset;
  };
  struct RecordedSymbol {
    std::uint32_t size;
    std::string name;
  };

  const Frame* intern(std::string_view function, std::string_view file, bool in_kernel);
  const Frame* user_frame(std::int32_t pid, std::uint64_t address);
  File& file_of(const std::shared_ptr<const perfdata::Mmap>& mmap);
  std::optional<ElfFunctions> read_functions(const std::string& path, const std::string& build_id);
  const Frame* kernel_frame(std::uint64_t address);
  std::string kernel_function(std::uint64_t address);
  void read_kallsyms();
  std::string build_id_of(const perfdata::Mmap& mmap, const std::string& path) const;

  std::set<Frame>& frames_;
  std::map<std::string, std::string> build_ids_;  ///< By path.

  perfdata::AddressSpaces spaces_;
  std::map<std::pair<std::string, std::string>, File> files_;  ///< By path and build ID.
  std::unordered_map<std::shared_ptr<const perfdata::Mmap>, File*> file_of_mmap_;
  std::vector<std::string> unread_files_;

  std::optional<perfdata::Mmap> kernel_mmap_;
  std::map<std::uint64_t, RecordedSymbol> recorded_symbols_;
  std::optional<perfdata::KernelFunctions> kallsyms_;
  std::uint64_t kernel_shift_ = 0;  ///< From the recorded boot's addresses to those of `kallsyms_`.
  std::unordered_map<std::uint64_t, const Frame*> kernel_frames_;
  std::string kernel_warning_;
};

}  // namespace lockfilter::report
