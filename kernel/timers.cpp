#include "kernel/timers.hpp"

#include <sys/ioctl.h>

#include <map>

#include "base/errors.hpp"

namespace lockfilter::kernel {

struct Timers::Events {
  int program_fd;
  std::uint64_t period_ns, slow_period_ns;
  std::map<int, Fd> by_cpu;
  bool are_fast = false;

  std::uint64_t period() const { return are_fast ? period_ns : slow_period_ns; }

  void open_on(int cpu) {
    perf_event_attr attr{.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_CLOCK};
    attr.sample_period = period();
    open_unless_offline(cpu, [&] {
      const Fd& event = by_cpu[cpu] = open_event(attr, -1, cpu, "cpu-clock");
      if (::ioctl(event.get(), PERF_EVENT_IOC_SET_BPF, program_fd) != 0)
        throw errno_error("cannot start the timer of CPU {}", cpu);
    });
  }

  void set_fast(bool fast) {
    are_fast = fast;
    const std::uint64_t ns = period();
    for (const auto& [cpu, event] : by_cpu) ::ioctl(event.get(), PERF_EVENT_IOC_PERIOD, &ns);
  }
};

Timers::Timers(int program_fd, std::uint64_t period_ns, std::uint64_t slow_period_ns)
    : events_(std::make_shared<Events>(Events{program_fd, period_ns, slow_period_ns})) {
  for (const int cpu : hotplug_.first_cpus()) events_->open_on(cpu);
}

void Timers::set_fast(bool fast) {
  if (fast == std::exchange(are_fast_, fast)) return;
  changes_.push_back(helper_.start([events = events_, fast] { events->set_fast(fast); }));
}

void Timers::follow_hotplug() {
  for (const int cpu : hotplug_.take_arrivals())
    changes_.push_back(helper_.start([events = events_, cpu] { events->open_on(cpu); }));
  std::erase_if(changes_, [](std::future<void>& change) {
    if (!is_ready(change)) return false;
    change.get();
    return true;
  });
}

}  // namespace lockfilter::kernel
