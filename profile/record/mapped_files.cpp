#include "profile/record/mapped_files.hpp"

#include <bit>

#include "base/text.hpp"

namespace lockfilter::record {
namespace {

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
  std::shared_ptr<unwind::Binary> binary = binaries_.find(mmap);

  const std::string path{unwind::original_path(mmap.path)};
  if (binary && !binary->build_id().empty()) {
    mmap.build_id = binary->build_id();
    mmap.path = path;
  } else if (!binary && mmap.inode != 0) {
    mmap.path = path + " (deleted)";
  }
  processes_[mmap.pid].code.map({mmap.start, mmap.start + mmap.size, mmap.file_offset, std::move(binary)});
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
