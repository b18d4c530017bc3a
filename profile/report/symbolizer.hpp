#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "kallsyms/functions.hpp"
#include "profile/perfdata/address_spaces.hpp"
#include "profile/report/profile.hpp"
#include "profile/report/user_frames.hpp"

namespace lockfilter::report {

/// Turns a sample's addresses into frames. What it cannot name for certain stays an address.
class Symbolizer {
 public:
  /// Frames are kept in `frames`.
  Symbolizer(std::set<Frame>& frames, const Naming& naming)
      : frames_(frames), user_frames_(frames, build_ids_, naming) {}

  void add(const perfdata::Mmap& mmap);
  void add(const perfdata::Fork& fork) { spaces_.fork(fork); }
  void add(const perfdata::KernelSymbol& symbol);
  void add(const perfdata::BuildId& file) { build_ids_[std::string(file.path)] = file.id; }
  void note_start(std::int32_t pid, std::chrono::nanoseconds start) { user_frames_.note_start(pid, start); }
  void exec(std::int32_t pid) { spaces_.forget(pid); }

  /// Replaces the content of `stack`.
  void symbolize(const perfdata::Sample& sample, Stack& stack);

  /// Why some frames have no names.
  std::vector<std::string> warnings() const;

 private:
  struct RecordedSymbol {
    std::uint32_t size;
    std::string name;
  };

  void append_frames(const perfdata::Sample& sample, bool in_kernel, std::uint64_t address, bool past_call,
                     Stack& stack);
  const Frame* kernel_frame(std::uint64_t address);
  std::string kernel_function(std::uint64_t address);
  void read_kallsyms();
  std::string build_id_of(const perfdata::Mmap& mmap, const std::string& path) const;

  std::set<Frame>& frames_;
  std::map<std::string, std::string> build_ids_;  ///< By path.

  perfdata::AddressSpaces spaces_;
  UserFrames user_frames_;

  std::optional<perfdata::Mmap> kernel_mmap_;
  std::map<std::uint64_t, RecordedSymbol> recorded_symbols_;
  std::optional<kallsyms::Functions> kallsyms_;
  std::uint64_t kernel_shift_ = 0;  ///< From the recorded boot's addresses to those of `kallsyms_`.
  std::unordered_map<std::uint64_t, const Frame*> kernel_frames_;
  std::string kernel_warning_;
};

}  // namespace lockfilter::report
