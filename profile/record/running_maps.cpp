#include "profile/record/running_maps.hpp"

#include <chrono>
#include <cinttypes>
#include <condition_variable>
#include <cstdio>
#include <memory>
#include <mutex>
#include <thread>

#include "base/file.hpp"
#include "base/text.hpp"
#include "lockfilter/error.hpp"

namespace lockfilter::record {
namespace {

constexpr std::chrono::seconds patience_for_one_process{1};

/// Nothing if that is forbidden.
std::optional<std::vector<perfdata::Mmap>> read_maps(pid_t pid) {
  std::string listing;
  try {
    listing = read_file(concat("/proc/", pid, "/maps"));
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::privilege) return std::nullopt;
  }
  std::vector<perfdata::Mmap> mmaps;
  for (const std::string_view line : split(listing, '\n')) {
    if (line.substr(line.find(' ') + 3, 1) != "x") continue;  // "7f00-7f80 r-xp 1000 fe:00 42   /usr/lib/x"
    perfdata::Mmap mmap{.pid = pid};
    std::uint64_t end = 0;
    int path_start = 0;
    if (std::sscanf(std::string(line).c_str(), "%" SCNx64 "-%" SCNx64 " %*s %" SCNx64 " %x:%x %" SCNu64 " %n",
                    &mmap.start, &end, &mmap.file_offset, &mmap.device_major, &mmap.device_minor, &mmap.inode,
                    &path_start) != 6) {
      continue;
    }
    mmap.size = end - mmap.start;
    mmap.path = line.substr(path_start);
    if (mmap.path.empty()) mmap.path = "//anon";  // As the kernel's own records have it.
    mmaps.push_back(std::move(mmap));
  }
  return mmaps;
}

/// Shared with threads that may never return.
struct Survey {
  std::vector<pid_t> processes;
  std::mutex mutex;
  std::condition_variable finished;
  std::size_t next = 0, forbidden = 0;
  std::vector<perfdata::Mmap> mmaps;

  bool is_done() const { return next == processes.size(); }

  void read_from(std::size_t index) {
    for (; index < processes.size(); ++index) {
      const auto found = read_maps(processes[index]);
      const std::lock_guard lock(mutex);
      if (next != index) return;  // Another thread has taken over.
      if (found) mmaps.insert(mmaps.end(), found->begin(), found->end());
      forbidden += found ? 0 : 1;
      ++next;
    }
    finished.notify_one();
  }
};

}  // namespace

std::vector<perfdata::Mmap> read_running_maps(const std::vector<pid_t>& processes,
                                              std::vector<std::string>& warnings) {
  const auto survey = std::make_shared<Survey>();
  survey->processes = processes;
  std::unique_lock lock(survey->mutex);
  while (!survey->is_done()) {
    std::thread(&Survey::read_from, survey, survey->next).detach();
    std::size_t before = 0;
    do {
      before = survey->next;
      survey->finished.wait_for(lock, patience_for_one_process, [&] { return survey->is_done(); });
    } while (!survey->is_done() && survey->next != before);
    if (!survey->is_done()) {
      warnings.push_back(concat("user frames of process ", processes[survey->next++],
                                " have no names: its memory map could not be read in time"));
    }
  }
  if (survey->forbidden > 0) {
    warnings.push_back(concat("user frames have no names in ", survey->forbidden,
                              " of the processes: that takes CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH"));
  }
  return std::move(survey->mmaps);
}

}  // namespace lockfilter::record
