#include "base/process.hpp"

#include <sys/syscall.h>

#include "base/file.hpp"
#include "base/system_error.hpp"

namespace lockfilter {

Fd open_process(int pid) {
  Fd pidfd{static_cast<int>(::syscall(SYS_pidfd_open, pid, 0))};
  if (pidfd) return pidfd;
  if (errno == ESRCH)
    throw Error(ErrorKind::usage, concat("there is no process ", pid), "check the number with ps");
  if (errno == EINVAL || errno == ENOENT) {
    throw Error(ErrorKind::usage, concat(pid, " is not a process"),
                "for a thread, give the pid of its process");
  }
  throw errno_error("cannot open process ", pid);
}

std::string proc_folder(const Fd& pidfd) {
  const std::string facts = read_file(concat("/proc/self/fdinfo/", pidfd.get()));
  for (const std::string_view line : split(facts, '\n')) {
    if (line.starts_with("Pid:")) return concat("/proc/", trim(line.substr(4)));
  }
  throw Error(ErrorKind::failure, "/proc does not show the process");
}

}  // namespace lockfilter
