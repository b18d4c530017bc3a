#include "profile/blame/timers.hpp"

#include <sys/ioctl.h>

#include <algorithm>

#include "base/system_error.hpp"
#include "profile/record/events.hpp"
#include "profile/record/target.hpp"

namespace lockfilter::blame {

Timers::Timers(int program_fd, std::uint64_t period_ns) : program_fd_(program_fd), period_ns_(period_ns) {
  for (const int cpu : record::online_cpus()) start_on(cpu);
}

void Timers::start_on(int cpu) {
  perf_event_attr attr{.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_CLOCK};
  attr.sample_period = period_ns_;
  Fd event;
  try {
    event = record::open_event(attr, -1, cpu, "cpu-clock");
  } catch (const Error&) {
    if (std::ranges::count(record::online_cpus(), cpu) == 0) return;
    throw;
  }
  if (::ioctl(event.get(), PERF_EVENT_IOC_SET_BPF, program_fd_) != 0)
    throw errno_error("cannot start the timer of CPU ", cpu);
  timers_[cpu] = {std::move(event)};
}

void Timers::follow_hotplug() {
  const auto now = std::chrono::steady_clock::now();
  if (now - last_check_ < std::chrono::milliseconds(500)) return;
  last_check_ = now;
  for (const int cpu : record::online_cpus()) {
    // An event whose CPU has been offline stands still for good.
    Timer& timer = timers_[cpu];
    const std::uint64_t before = timer.count;
    if (::read(timer.event.get(), &timer.count, sizeof timer.count) <= 0 || timer.count == before)
      start_on(cpu);
  }
}

}  // namespace lockfilter::blame
