#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/helper_thread.hpp"
#include "profile/perfdata/address_spaces.hpp"
#include "profile/report/elf_functions.hpp"
#include "profile/report/perf_map.hpp"
#include "profile/report/profile.hpp"

namespace lockfilter::report {

/// Names the addresses of processes.
class UserFrames {
 public:
  /// Frames are kept in `frames`. `build_ids` is the recording's list, by path.
  UserFrames(std::set<Frame>& frames, const std::map<std::string, std::string>& build_ids,
             const Naming& naming)
      : frames_(frames), build_ids_(build_ids), naming_(naming) {}

  /// Appends what is at `address`: one frame, or more where functions were inlined. `mmap` may be null.
  void append(std::int32_t pid, const std::shared_ptr<const perfdata::Mmap>& mmap, std::uint64_t address,
              Stack& stack);

  /// The process did not start before that time since the epoch.
  void note_start(std::int32_t pid, std::chrono::nanoseconds start);

  /// Why some frames have no names, or no lines.
  std::vector<std::string> warnings() const;

 private:
  struct File {
    std::optional<ElfFunctions> functions;
    std::unordered_map<std::uint64_t, Stack> frames_at_offset;
  };
  struct GeneratedCode {
    GeneratedCode(std::int32_t pid, std::chrono::nanoseconds start) : names(pid, start) {}
    PerfMap names;
    std::unordered_map<std::uint64_t, const Frame*> frame_at_address;
  };

  const Frame* intern(std::string_view function, std::string_view file, const SourceLine& line = {});
  const Frame* generated_frame(std::int32_t pid, std::uint64_t address);
  Stack frames_at(const File& file, const std::string& path, std::uint64_t offset);
  /// Throws Error.
  Fd open_in_time(const perfdata::Mmap& mmap, const std::string& build_id);
  /// Null for generated code.
  File* file_of(const std::shared_ptr<const perfdata::Mmap>& mmap);

  std::set<Frame>& frames_;
  const std::map<std::string, std::string>& build_ids_;
  Naming naming_;
  HelperThread opener_;
  const Frame* unknown_ = intern("[unknown]", "");
  const Frame* truncated_ = intern("[truncated]", "");

  /// By path, build ID and inode.
  std::map<std::tuple<std::string, std::string, std::uint64_t>, File> files_;
  std::unordered_map<std::shared_ptr<const perfdata::Mmap>, File*> file_of_mmap_;
  std::map<std::int32_t, GeneratedCode> generated_;
  std::vector<std::string> unread_files_, files_without_lines_;
};

}  // namespace lockfilter::report
