#include "profile/record/mapped_files.hpp"

#include <sys/sysmacros.h>

#include <bit>

#include "base/text.hpp"
#include "kernel/clock.hpp"

namespace lockfilter::record {
namespace {

std::chrono::system_clock::time_point wall_time_of(std::uint64_t monotonic_ns) {
  return std::chrono::system_clock::now() - std::chrono::nanoseconds(kernel::monotonic_time() - monotonic_ns);
}

/// perf keeps one symbol table for each path, whatever the build ID. So each later build gets another
/// spelling of the same path, with its number in binary: /a/./b, /a/.//b, /a/././b.
std::string spelling(std::string path, std::size_t build) {
  std::string detour;
  for (int bit = std::bit_width(build); bit-- > 0;) detour += (build >> bit & 1) ? "./" : "/";
  return path.insert(path.rfind('/') + 1, detour);
}

}  // namespace

MappedFiles::MappedFiles(bool fill_cache) {
  if (fill_cache) cache_.emplace();
}

void MappedFiles::map(perfdata::Mmap& mmap) {
  unwind::MappedCode mapped{mmap.pid,
                            mmap.start,
                            mmap.start + mmap.size,
                            mmap.file_offset,
                            makedev(mmap.device_major, mmap.device_minor),
                            mmap.inode,
                            mmap.path};
  if (mmap.time != 0) mapped.time = wall_time_of(mmap.time);
  std::shared_ptr<unwind::Binary> binary = binaries_.find(mapped);

  const std::string path{unwind::original_path(mmap.path)};
  if (binary && !binary->build_id().empty()) {
    mmap.build_id = binary->build_id();
    mmap.path = path;
  } else if (!binary && mmap.inode != 0) {
    mmap.path = path + " (deleted)";
  }
  processes_[mmap.pid].code.map({mapped.start, mapped.end, mapped.file_offset, std::move(binary)});
}

void MappedFiles::fork(const perfdata::Fork& fork) {
  if (fork.pid != fork.tid) return;  // A thread.
  const Process* parent = find(fork.parent_pid);
  if (parent) {
    processes_.insert_or_assign(fork.pid, Process{parent->code});
  } else {
    forget(fork.pid);
  }
}

MappedFiles::Process* MappedFiles::find(std::int32_t pid) {
  const auto process = processes_.find(pid);
  return process == processes_.end() ? nullptr : &process->second;
}

std::shared_ptr<unwind::Binary> MappedFiles::binary_at(std::int32_t pid, std::uint64_t address) {
  const Process* process = find(pid);
  const auto* region = process ? process->code.find(address) : nullptr;
  return region ? region->binary : nullptr;
}

void MappedFiles::publish(perfdata::Mmap& mmap, unwind::Binary* binary) {
  if (mmap.build_id.empty()) return;
  auto& builds = builds_[mmap.path];
  const auto [build, is_new] = builds.try_emplace(mmap.build_id, builds.size());
  mmap.path = spelling(mmap.path, build->second);
  if (is_new && cache_ && binary) cache_->add(*binary);
}

std::vector<std::string> MappedFiles::finish() {
  std::vector<std::string> warnings = binaries_.warnings();
  if (const std::vector<std::string> faults = cache_ ? cache_->finish() : std::vector<std::string>{};
      !faults.empty())
    warnings.push_back(first_few(faults, "; "));
  return warnings;
}

}  // namespace lockfilter::record
