// perf's store of binaries by build ID, ~/.debug, which outlives their deletion.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "profile/unwind/binary_file.hpp"

namespace lockfilter::unwind {

/// Keeps a private copy of the file that was at `path`, unless there is one, and returns how many bytes
/// that took. Throws Error. It is never a link, which the file's owner could rewrite.
std::uint64_t add_to_cache(const BinaryFile& file, const std::string& path);

/// The folder for a build, which may not exist. In it, perf names the files elf, vdso and debug.
std::filesystem::path cache_entry(std::string_view build_id);

/// ".build-id/ab/cdef...", from raw bytes.
std::string build_id_path(std::string_view build_id);

}  // namespace lockfilter::unwind
