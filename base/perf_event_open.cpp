#include "base/perf_event_open.hpp"

#include <linux/capability.h>
#include <sys/syscall.h>

#include "base/errors.hpp"
#include "base/file.hpp"
#include "base/privilege.hpp"

namespace lockfilter {

Fd perf_event_open(perf_event_attr attr, pid_t tid, int cpu) {
  attr.size = sizeof attr;
  return Fd{static_cast<int>(::syscall(SYS_perf_event_open, &attr, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC))};
}

Error event_error(int code, std::string_view action) {
  if (code != EACCES && code != EPERM) return system_error(code, action);
  if (!has_capability(CAP_SYS_ADMIN)) {
    // Debian and Ubuntu add levels above the kernel's own, which CAP_PERFMON does not pass.
    const std::string level(trim(try_read_file("/proc/sys/kernel/perf_event_paranoid").value_or("")));
    if (parse_unsigned(level) > 2) {
      return {ErrorKind::privilege, formatted("{}: kernel.perf_event_paranoid is {}", action, level),
              "run as root or with CAP_SYS_ADMIN, or have the setting lowered to 2"};
    }
    if (!has_capability(CAP_PERFMON))
      return {ErrorKind::privilege, formatted("{} without CAP_PERFMON", action),
              std::string(usual_privileges)};
  }
  if (is_locked_down()) return lockdown_error(action);
  return system_error(code, action, std::string(forbidden_by_policy));
}

}  // namespace lockfilter
