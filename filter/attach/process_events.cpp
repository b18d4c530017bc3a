#include "filter/attach/process_events.hpp"

#include <sys/syscall.h>

#include "base/errors.hpp"
#include "base/file.hpp"
#include "base/process.hpp"
#include "filter/attach/perf_event.hpp"

namespace lockfilter {

std::vector<Fd> copy_events_of(const Fd& pidfd, int pid) {
  const auto access_error = [pid] {
    return system_error(errno, formatted("cannot take the events of process {}", pid),
                        "that takes CAP_SYS_PTRACE, and for another user's also CAP_DAC_READ_SEARCH");
  };
  const std::string folder = proc_folder(pidfd) + "/fd/";
  if (!try_open(folder)) throw access_error();
  std::vector<Fd> events;
  for (const int number : numbered_entries(folder)) {
    if (!PerfEvent::is_at(formatted("{}{}", folder, number))) continue;
    Fd event{static_cast<int>(::syscall(SYS_pidfd_getfd, pidfd.get(), number, 0))};
    if (!event && errno != EBADF && errno != ESRCH) throw access_error();
    // The number may have been reused meanwhile.
    if (event && PerfEvent::is_at(formatted("/proc/self/fd/{}", event.get())))
      events.push_back(std::move(event));
  }
  return events;
}

}  // namespace lockfilter
