#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "profile/unwind/binary.hpp"

namespace lockfilter::unwind {

/// perf's store of binaries by build ID, which outlives their deletion.
class BuildIdCache {
 public:
  /// ~/.debug
  BuildIdCache();

  /// Keeps a private copy, unless there is one. Throws Error.
  void add(const Binary& binary) const;

  /// The folder for a build, which may not exist. In it, perf names the files elf, vdso and debug.
  std::filesystem::path entry(std::string_view build_id) const;

 private:
  std::filesystem::path root_;
};

/// ".build-id/ab/cdef...", from raw bytes.
std::string build_id_path(std::string_view build_id);

}  // namespace lockfilter::unwind
