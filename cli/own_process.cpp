#include "cli/own_process.hpp"

#include <fcntl.h>
#include <sys/resource.h>

#include <csignal>

#include "base/file.hpp"
#include "base/text.hpp"

namespace lockfilter::cli {

void reserve_standard_streams() {
  // Such a descriptor can be neither read nor written, and a workload finds it closed as we did.
  while (Fd placeholder{::open("/", O_PATH | O_CLOEXEC)}) {
    if (placeholder.get() > STDERR_FILENO) break;
    placeholder.release();
  }
}

void prepare_for_long_run() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

std::vector<std::string> own_command_line() {
  const std::string line = try_read_file("/proc/self/cmdline").value_or("");
  const auto words = split(line, '\0');
  return {words.begin(), words.end()};
}

}  // namespace lockfilter::cli
