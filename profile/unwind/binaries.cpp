#include "profile/unwind/binaries.hpp"

#include <elf.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/sysmacros.h>

#include <algorithm>
#include <vector>

#include "base/file.hpp"
#include "base/process.hpp"
#include "base/text.hpp"

namespace lockfilter::unwind {
namespace {

using perfdata::Mmap;

dev_t device_of(const Mmap& mapped) { return makedev(mapped.device_major, mapped.device_minor); }

bool is_after(const timespec& stamp, const Mmap& mapped) {
  const auto since_epoch = std::chrono::seconds{stamp.tv_sec} + std::chrono::nanoseconds{stamp.tv_nsec};
  return mapped.time && since_epoch > mapped.time->time_since_epoch();
}

/// Btrfs and overlayfs give stat() another device than the mapping has, and overlayfs other high bits.
bool has_inode_of(const struct stat& file, const Mmap& mapped) {
  return S_ISREG(file.st_mode) && static_cast<std::uint32_t>(file.st_ino ^ mapped.inode) == 0;
}

/// `in_use`: the path is one of /proc's links to a file that is mapped now.
Fd open_if_mapped_file(const std::string& path, const Mmap& mapped, bool in_use) {
  struct stat file {};
  // Look first, since opening a device can have effects.
  if (::stat(path.c_str(), &file) != 0 || !has_inode_of(file, mapped)) return {};
  Fd fd = try_open(path, O_NONBLOCK | O_NOCTTY);
  if (!fd || ::fstat(fd.get(), &file) != 0 || !has_inode_of(file, mapped)) return {};
  // A file can be overwritten, and a deleted one's inode number reused, with any modification time.
  const bool changed = is_after(file.st_ctim, mapped) && (!in_use || is_after(file.st_mtim, mapped));
  return changed ? Fd{} : std::move(fd);
}

Fd open_mapped_file(const Mmap& mapped) {
  const std::string process = live_folder(formatted("/proc/{}", mapped.pid));
  const std::string range = formatted("{:x}-{:x}", mapped.start, mapped.start + mapped.size);
  const std::string& path = mapped.path;
  if (Fd fd = open_if_mapped_file(formatted("{}/root{}", process, path), mapped, false)) return fd;
  if (Fd fd = open_if_mapped_file(process + "/exe", mapped, true)) return fd;
  if (Fd fd = open_if_mapped_file(path, mapped, false)) return fd;
  // Last, since it takes the process's mmap_lock. It needs CAP_SYS_ADMIN or CAP_CHECKPOINT_RESTORE.
  return open_if_mapped_file(formatted("{}/map_files/{}", process, range), mapped, true);
}

}  // namespace

Fd copy_of_vdso() {
  const auto* image = reinterpret_cast<const Elf64_Ehdr*>(::getauxval(AT_SYSINFO_EHDR));
  Fd copy{image ? ::memfd_create("vdso", MFD_CLOEXEC) : -1};
  if (copy) {
    const std::size_t size = image->e_shoff + image->e_shnum * image->e_shentsize;
    write_all(copy.get(), {reinterpret_cast<const char*>(image), size}, "a copy of the vdso");
  }
  return copy;
}

std::string_view original_path(std::string_view mapped_path) {
  constexpr std::string_view mark = " (deleted)";
  if (mapped_path.ends_with(mark)) mapped_path.remove_suffix(mark.size());
  return mapped_path;
}

std::shared_ptr<Binary> Binaries::find(const Mmap& mapped) {
  if (mapped.path == "[vdso]" && mapped.start >> 32 != 0) {
    if (!vdso_) vdso_ = std::make_shared<Binary>(copy_of_vdso(), "[vdso]", ++opened_);
    return vdso_;
  }
  if (mapped.inode == 0) return nullptr;

  // While a file is open, no other can take its inode number.
  const std::pair key{device_of(mapped), mapped.inode};
  auto found = files_.find(key);
  if (found == files_.end() || found->second.binary->overwritten()) {
    auto file = open(mapped);
    if (!file) return nullptr;
    if (files_.size() >= purge_at_) close_unused();
    auto binary = std::make_shared<Binary>(std::move(file), std::string(original_path(mapped.path)),
                                           ++opened_, reader_);
    found = files_.insert_or_assign(key, Entry{std::move(binary)}).first;
  }
  found->second.last_use = ++uses_;
  return found->second.binary;
}

std::shared_ptr<const BinaryFile> Binaries::open(const Mmap& mapped) {
  constexpr std::size_t max_names = 1000;
  const auto open_and_read_headers = [mapped] {
    Fd file = open_mapped_file(mapped);
    return file ? std::make_shared<const BinaryFile>(std::move(file)) : nullptr;
  };
  auto answer =
      stuck_devices_.contains(device_of(mapped)) ? std::nullopt : reader_->try_call(open_and_read_headers);
  if (!answer) {
    // A deleted file is reached by way of its process's mmap_lock, which says nothing of its file system.
    if (original_path(mapped.path) == mapped.path) stuck_devices_.insert(device_of(mapped));
    if (stuck_files_.size() < max_names) stuck_files_.insert(mapped.path);
    return nullptr;
  }
  if (*answer && (*answer)->layout().is_too_large && large_files_.size() < max_names)
    large_files_.insert(mapped.path);
  return std::move(*answer);
}

std::vector<std::string> Binaries::warnings() const {
  std::vector<std::string> warnings;
  const auto warn = [&warnings](const std::set<std::string>& paths, const std::string& why) {
    if (!paths.empty())
      warnings.push_back(formatted("{}: {}", why, first_few({paths.begin(), paths.end()}, ", ")));
  };
  warn(stuck_files_, "user frames have no names in files that could not be read in time");
  warn(large_files_, formatted("stacks are not unwound in files whose tables pass the limit of {} MiB",
                               BinaryFile::largest_table >> 20));
  return warnings;
}

void Binaries::close_unused() {
  std::vector<decltype(files_)::iterator> unused;
  for (auto file = files_.begin(); file != files_.end(); ++file) {
    if (file->second.binary.use_count() == 1) unused.push_back(file);
  }
  std::ranges::sort(unused, std::greater{}, [](auto file) { return file->second.last_use; });
  for (std::size_t i = spare_ / 2; i < unused.size(); ++i) files_.erase(unused[i]);
  purge_at_ = files_.size() + spare_ / 2;
}

}  // namespace lockfilter::unwind
