#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "profile/unwind/binary_file.hpp"

namespace lockfilter::unwind {

/// perf's store of binaries by build ID, which outlives their deletion.
class BuildIdCache {
 public:
  /// ~/.debug
  BuildIdCache();

  static constexpr std::uint64_t largest_file = 256 << 20;

  /// Keeps a private copy of the file that was at `path`, unless there is one, and returns how many bytes
  /// that took. Throws Error. It is never a link, which the file's owner could rewrite.
  std::uint64_t add(const BinaryFile& file, const std::string& path) const;

  /// The folder for a build, which may not exist. In it, perf names the files elf, vdso and debug.
  std::filesystem::path entry(std::string_view build_id) const;

 private:
  std::filesystem::path root_;
};

/// ".build-id/ab/cdef...", from raw bytes.
std::string build_id_path(std::string_view build_id);

}  // namespace lockfilter::unwind
