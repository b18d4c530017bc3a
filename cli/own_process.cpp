#include "cli/own_process.hpp"

#include <fcntl.h>
#include <link.h>
#include <linux/capability.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <csignal>
#include <span>

#include "base/file.hpp"
#include "base/privilege.hpp"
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

void grow_descriptor_table() {
  constexpr rlim_t ample = 4096;
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  const rlimit raised{limit.rlim_max, limit.rlim_max};
  ::setrlimit(RLIMIT_NOFILE, &raised);
  const Fd highest{::fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, std::min(ample, limit.rlim_max) - 1)};
  ::setrlimit(RLIMIT_NOFILE, &limit);  // A workload inherits it.
}

void use_one_heap() { ::mallopt(M_ARENA_MAX, 1); }

bool stay_in_memory() {
  // Under a limit, locked memory would make allocations fail.
  if (!has_capability(CAP_IPC_LOCK) || ::mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT) != 0) return false;
  // Much of the code runs for the first time in a stall.
  const auto fault_in = [](dl_phdr_info* program, std::size_t, void*) {
    for (const auto& segment : std::span(program->dlpi_phdr, program->dlpi_phnum)) {
      if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0)
        ::syscall(SYS_mlock, program->dlpi_addr + segment.p_vaddr, segment.p_filesz);
    }
    return 0;
  };
  ::dl_iterate_phdr(fault_in, nullptr);
  return true;
}

std::vector<std::string> own_command_line() {
  const std::string line = try_read_file("/proc/self/cmdline").value_or("");
  const auto words = split(line, '\0');
  return {words.begin(), words.end()};
}

}  // namespace lockfilter::cli
