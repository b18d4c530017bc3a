#include "profile/record/running_maps.hpp"

#include <cinttypes>

#include "base/file.hpp"
#include "base/helper_thread.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "lockfilter/error.hpp"

namespace lockfilter::record {
namespace {

/// Nothing if that is forbidden.
std::optional<std::vector<perfdata::Mmap>> read_maps(pid_t pid) {
  std::string listing;
  try {
    listing = read_file(live_folder(formatted("/proc/{}", pid)) + "/maps");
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

}  // namespace

std::vector<perfdata::Mmap> read_running_maps(const std::vector<pid_t>& processes,
                                              std::vector<std::string>& warnings) {
  std::vector<perfdata::Mmap> mmaps;
  std::vector<std::string> stuck;
  std::size_t forbidden = 0;
  HelperThread helper;
  for (const pid_t pid : processes) {
    const auto answer = helper.try_call([pid] { return read_maps(pid); });
    if (!answer) {
      stuck.push_back(std::to_string(pid));
    } else if (*answer) {
      mmaps.insert(mmaps.end(), (*answer)->begin(), (*answer)->end());
    } else {
      ++forbidden;
    }
  }
  if (!stuck.empty()) {
    warnings.push_back(
        formatted("user frames of process {} have no names: its memory map could not be read in time",
                  first_few(stuck, ", ")));
  }
  if (forbidden > 0) {
    warnings.push_back(formatted(
        "user frames have no names in {} of the processes: that takes CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH",
        forbidden));
  }
  return mmaps;
}

}  // namespace lockfilter::record
