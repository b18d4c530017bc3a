#include "profile/report/file_search.hpp"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>

#include "base/errors.hpp"
#include "base/file.hpp"
#include "kallsyms/build_id.hpp"
#include "profile/perfdata/format.hpp"
#include "profile/unwind/binaries.hpp"
#include "profile/unwind/build_id_cache.hpp"

namespace lockfilter::report {
namespace {

namespace fs = std::filesystem;

/// The path comes from a recording, so it may name a device or a FIFO.
Fd open_regular_file(const std::string& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) throw errno_error("cannot open {}", path);
  if (!S_ISREG(status.st_mode)) throw Error(ErrorKind::failure, path + " is not a regular file");
  Fd file = try_open(path, O_NONBLOCK);
  if (!file) throw errno_error("cannot open {}", path);
  return file;
}

Fd try_regular_file(const std::string& path) {
  try {
    return open_regular_file(path);
  } catch (const Error&) {
    return {};
  }
}

bool is_build(const Fd& file, std::string_view build_id) {
  return file && same_build(build_id, unwind::BinaryFile(Fd{::dup(file.get())}).layout().build_id);
}

off_t size_of(const Fd& file) {
  struct stat status {};
  return ::fstat(file.get(), &status) == 0 ? status.st_size : 0;
}

bool has_checksum(const Fd& file, std::uint32_t expected) {
  std::array<Bytef, 1 << 16> chunk;
  uLong sum = 0;
  off_t offset = 0;
  for (ssize_t count = 0; (count = ::pread(file.get(), chunk.data(), chunk.size(), offset)) > 0;
       offset += count) {
    sum = ::crc32(sum, chunk.data(), count);
  }
  return file && sum == expected;
}

/// The best that can be said of a file without a build ID.
bool looks_unchanged(const Fd& file, const perfdata::Mmap& mmap, const Naming& naming) {
  struct stat status {};
  ::fstat(file.get(), &status);
  const auto modified =
      std::chrono::seconds{status.st_mtim.tv_sec} + std::chrono::nanoseconds{status.st_mtim.tv_nsec};
  if (naming.recording_ended && modified > *naming.recording_ended) return false;
  return mmap.inode == 0 || static_cast<std::uint32_t>(status.st_ino ^ mmap.inode) == 0;
}

Fd download_executable(std::string_view build_id) {
  static const Dwfl_Callbacks callbacks{};
  const std::unique_ptr<Dwfl, void (*)(Dwfl*)> session(dwfl_begin(&callbacks), dwfl_end);
  Dwfl_Module* module = dwfl_report_module(session.get(), "", 0, 1);
  dwfl_module_report_build_id(module, reinterpret_cast<const unsigned char*>(build_id.data()),
                              build_id.size(), 0);
  char* name = nullptr;
  Elf* elf = nullptr;
  Fd file{dwfl_build_id_find_elf(module, nullptr, "", 0, &name, &elf)};
  elf_end(elf);
  std::free(name);
  return file;
}

Fd open_by_build_id(const std::string& path, const std::string& build_id, const Naming& naming) {
  const bool is_vdso = path == "[vdso]";
  Fd cached = try_regular_file(unwind::cache_entry(build_id) / (is_vdso ? "vdso" : "elf"));
  if (!is_build(cached, build_id)) cached.reset();

  std::string reason = path + " is not the file that was recorded";
  try {
    Fd file = is_vdso ? unwind::copy_of_vdso() : open_regular_file(path);
    // Nothing overwrites the cache's copy while we read it, but stripping leaves the build ID as it was.
    if (is_build(file, build_id) && size_of(file) > size_of(cached)) return file;
  } catch (const Error& error) {
    reason = error.what();
  }
  if (cached) return cached;
  if (naming.debuginfod) {
    Fd file = download_executable(build_id);
    if (is_build(file, build_id)) return file;
    reason += ", and debuginfod did not supply it";
  }
  throw Error(ErrorKind::failure, reason);
}

Fd open_local_debug_file(Dwfl_Module* module, const fs::path& program, const char* link,
                         std::uint32_t checksum) {
  const unsigned char* bytes = nullptr;
  GElf_Addr address = 0;
  const int size = dwfl_module_build_id(module, &bytes, &address);
  const std::string build_id(bytes, bytes + std::clamp<int>(size, 0, perfdata::max_build_id_size));

  std::vector<fs::path> places =
      kallsyms::debug_file_places(std::string(bytes, bytes + std::max(size, 0)), program, link ? link : "");
  if (size > 0) places.push_back(unwind::cache_entry(build_id) / "debug");
  for (const fs::path& place : places) {
    Fd file = try_regular_file(place);
    if (size > 0 ? is_build(file, build_id) : has_checksum(file, checksum)) return file;
  }
  return {};
}

/// libdw's own search asks debuginfod whenever DEBUGINFOD_URLS is set, as some distributions set it.
template <bool debuginfod>
int find_debug_file(Dwfl_Module* module, void** data, const char* name, Dwarf_Addr base, const char* file,
                    const char* link, GElf_Word checksum, char** found_name) {
  Dwarf_Addr debug_bias = 0;
  dwfl_module_info(module, nullptr, nullptr, nullptr, &debug_bias, nullptr, nullptr, nullptr);
  // Once it has the debug file, libdw asks again for the part that dwz moved out of it.
  if (debug_bias == ~Dwarf_Addr{0}) {
    if (Fd local = open_local_debug_file(module, name, link, checksum)) return local.release();
  }
  const auto search = debuginfod ? dwfl_standard_find_debuginfo : dwfl_build_id_find_debuginfo;
  return search(module, data, name, base, file, link, checksum, found_name);
}

}  // namespace

bool same_build(std::string_view recorded, std::string_view actual) {
  actual = actual.substr(0, perfdata::max_build_id_size);
  return !actual.empty() && recorded.starts_with(actual) &&
         recorded.find_first_not_of('\0', actual.size()) == std::string_view::npos;
}

Fd open_recorded_file(const perfdata::Mmap& mmap, const std::string& build_id, const Naming& naming) {
  if (!build_id.empty()) return open_by_build_id(mmap.path, build_id, naming);
  if (const std::string_view path = unwind::original_path(mmap.path); path != mmap.path) {
    throw Error(ErrorKind::failure,
                formatted("{} was deleted, replaced or unreadable while it was recorded", path));
  }
  Fd file = open_regular_file(mmap.path);
  if (!looks_unchanged(file, mmap, naming)) {
    throw Error(ErrorKind::failure, mmap.path + " has changed since it was recorded");
  }
  return file;
}

const Dwfl_Callbacks& debug_file_search(const Naming& naming) {
  static const Dwfl_Callbacks local{.find_debuginfo = find_debug_file<false>};
  static const Dwfl_Callbacks remote{.find_debuginfo = find_debug_file<true>};
  return naming.debuginfod ? remote : local;
}

}  // namespace lockfilter::report
