#include "base/process.hpp"

#include <dirent.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <array>
#include <memory>

#include "base/errors.hpp"
#include "base/file.hpp"

namespace lockfilter {

utsname kernel_names() {
  utsname names{};
  ::uname(&names);
  return names;
}

Fd open_process(int pid) {
  Fd pidfd{static_cast<int>(::syscall(SYS_pidfd_open, pid, 0))};
  if (pidfd) return pidfd;
  if (errno == ESRCH) throw usage_error(formatted("there is no process {}", pid), "check the number with ps");
  if (errno == EINVAL || errno == ENOENT) {
    throw usage_error(formatted("{} is not a process", pid), "for a thread, give the pid of its process");
  }
  throw errno_error("cannot open process {}", pid);
}

std::string proc_folder(const Fd& pidfd) {
  const std::string facts = read_file(formatted("/proc/self/fdinfo/{}", pidfd.get()));
  for (const std::string_view line : split(facts, '\n')) {
    if (line.starts_with("Pid:")) return formatted("/proc/{}", trim(line.substr(4)));
  }
  throw Error(ErrorKind::failure, "/proc does not show the process");
}

std::pair<Fd, Fd> open_socket_pair() {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw errno_error("cannot make a socket");
  return {Fd{ends[0]}, Fd{ends[1]}};
}

std::vector<int> numbered_entries(const std::string& folder) {
  std::vector<int> numbers;
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(::opendir(folder.c_str()), ::closedir);
  while (const dirent* entry = listing ? ::readdir(listing.get()) : nullptr) {
    if (const auto number = parse_unsigned(entry->d_name)) numbers.push_back(*number);
  }
  return numbers;
}

std::vector<int> children_of(int pid) {
  std::vector<int> children;
  const std::string tasks = formatted("/proc/{}/task/", pid);
  for (const int tid : numbered_entries(tasks)) {
    const std::string list = try_read_file(formatted("{}{}/children", tasks, tid)).value_or("");
    for (const std::string_view child : split(list, ' '))
      children.push_back(parse_unsigned(child).value_or(0));
  }
  return children;
}

std::optional<std::string> status_value(const std::string& folder, std::string_view label) {
  const std::string status = try_read_file(folder + "/status").value_or("");
  for (const std::string_view line : split(status, '\n')) {
    if (line.starts_with(formatted("{}:", label))) return std::string(trim(line.substr(label.size() + 1)));
  }
  return std::nullopt;
}

std::optional<std::chrono::nanoseconds> start_of_process(int pid) {
  using namespace std::chrono;
  constexpr std::size_t starttime = 19;  // Counted from the field after the name, which may hold spaces.
  const std::string stat = try_read_file(formatted("/proc/{}/stat", pid)).value_or("");
  const auto fields = split(std::string_view(stat).substr(stat.rfind(')') + 1), ' ');
  timespec uptime{};
  if (fields.size() <= starttime || ::clock_gettime(CLOCK_BOOTTIME, &uptime) != 0) return std::nullopt;
  const auto boot =
      system_clock::now().time_since_epoch() - seconds{uptime.tv_sec} - nanoseconds{uptime.tv_nsec};
  return boot + nanoseconds{1s} / ::sysconf(_SC_CLK_TCK) * parse_unsigned(fields[starttime]).value_or(0);
}

std::string live_folder(const std::string& process_folder) {
  const auto has_exited = [](const std::string& folder) {
    char first = 0;
    return ::readlink((folder + "/root").c_str(), &first, 1) < 0 && errno == ENOENT;
  };
  if (!has_exited(process_folder)) return process_folder;
  for (const int tid : numbered_entries(process_folder + "/task")) {
    if (std::string folder = formatted("/proc/{}", tid); !has_exited(folder)) return folder;
  }
  return process_folder;
}

}  // namespace lockfilter
