#include "filter/attach/perf_event.hpp"

#include <sys/syscall.h>

#include <algorithm>
#include <array>

#include "base/errors.hpp"
#include "base/file.hpp"
#include "base/process.hpp"

namespace lockfilter {
namespace {

/// Whether the link of a descriptor, such as /proc/1/fd/3, leads to a perf event.
bool is_perf_event(const std::string& link) {
  std::array<char, 32> target{};
  return ::readlink(link.c_str(), target.data(), target.size() - 1) > 0 &&
         std::string_view(target.data()) == "anon_inode:[perf_event]";
}

}  // namespace

PerfEvent::PerfEvent(const LiveMachine& machine, int fd) : machine_(machine) {
  if (!is_perf_event(formatted("/proc/thread-self/fd/{}", fd))) {
    throw usage_error(formatted("descriptor {} is not a perf event", fd),
                      "pass what perf_event_open returned");
  }
  event_ = machine.object_behind(fd);
  attr_ = machine.read<perf_event_attr>(event_, "perf_event", "attr");
  const Address pmu = machine.read(event_, "perf_event", "pmu");
  if (const Address name = machine.read(pmu, "pmu", "name")) pmu_.name = machine.memory().text_at(name);
  pmu_.has_aux_area = machine.read(pmu, "pmu", "setup_aux") != 0;

  if (attr_.type == PERF_TYPE_TRACEPOINT) {
    source_ = Source::shared_tracepoint;
  } else if (machine.read(event_, "perf_event", "tp_event") != 0) {
    source_ = Source::private_probe;
  } else if (pmu_.name == "cpu_clock" || pmu_.name == "task_clock") {
    // Since 6.4 the two clocks have PMUs of their own, and the kernel rewrites the type to theirs.
    attr_.type = PERF_TYPE_SOFTWARE;
  }
}

bool PerfEvent::is_on_syscall() const {
  const Address kind =
      machine_.read(machine_.read(event_, "perf_event", "tp_event"), "trace_event_call", "class");
  return machine_.memory().text_at(machine_.read(kind, "trace_event_class", "system")) == "syscalls";
}

std::size_t PerfEvent::unfiltered_copies() const {
  const Address program = machine_.read(event_, "perf_event", "prog");
  const Address head = event_ + machine_.kernel().types().offset_of("perf_event", "child_list");
  const Address parent_offset = machine_.kernel().types().offset_of("perf_event", "parent");
  return std::ranges::count_if(machine_.list(head, "perf_event", "child_list"), [&](Address copy) {
    if (machine_.memory().value_at<Address>(copy + parent_offset) != event_)
      return false;  // It has just gone.
    return program == 0 || machine_.read(copy, "perf_event", "prog") != program;
  });
}

std::vector<Fd> copy_events_of(const Fd& pidfd, int pid) {
  const auto access_error = [pid] {
    return system_error(errno, formatted("cannot take the events of process {}", pid),
                        "that takes CAP_SYS_PTRACE, and for another user's also CAP_DAC_READ_SEARCH");
  };
  const std::string folder = proc_folder(pidfd) + "/fd/";
  if (!try_open(folder)) throw access_error();
  std::vector<Fd> events;
  for (const int number : numbered_entries(folder)) {
    if (!is_perf_event(formatted("{}{}", folder, number))) continue;
    Fd event{static_cast<int>(::syscall(SYS_pidfd_getfd, pidfd.get(), number, 0))};
    if (!event && errno != EBADF && errno != ESRCH) throw access_error();
    // The number may have been reused meanwhile.
    if (event && is_perf_event(formatted("/proc/self/fd/{}", event.get())))
      events.push_back(std::move(event));
  }
  return events;
}

}  // namespace lockfilter
