#include "profile/blame/timers.hpp"

#include <sys/ioctl.h>

#include <algorithm>
#include <map>

#include "base/system_error.hpp"
#include "profile/record/events.hpp"
#include "profile/record/target.hpp"

namespace lockfilter::blame {

struct Timers::Events {
  struct Timer {
    Fd event;
    std::uint64_t count = 0;
  };

  int program_fd;
  std::uint64_t period_ns;
  std::map<int, Timer> timers;

  void start_on(int cpu);
  void start_where_missing();
};

Timers::Timers(int program_fd, std::uint64_t period_ns)
    : events_(std::make_shared<Events>(Events{program_fd, period_ns})) {
  events_->start_where_missing();
  start_check();
}

void Timers::start_check() {
  last_check_ = std::chrono::steady_clock::now();
  check_ = helper_.start([events = events_] { events->start_where_missing(); });
}

void Timers::follow_hotplug() {
  if (std::chrono::steady_clock::now() - last_check_ < std::chrono::milliseconds(500)) return;
  if (check_.wait_for(std::chrono::seconds{0}) != std::future_status::ready) return;
  check_.get();
  start_check();
}

void Timers::Events::start_on(int cpu) {
  perf_event_attr attr{.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_CLOCK};
  attr.sample_period = period_ns;
  Fd event;
  try {
    event = record::open_event(attr, -1, cpu, "cpu-clock");
  } catch (const Error&) {
    if (std::ranges::count(record::online_cpus(), cpu) == 0) return;
    throw;
  }
  if (::ioctl(event.get(), PERF_EVENT_IOC_SET_BPF, program_fd) != 0)
    throw errno_error("cannot start the timer of CPU ", cpu);
  timers[cpu] = {std::move(event)};
}

void Timers::Events::start_where_missing() {
  for (const int cpu : record::online_cpus()) {
    // An event whose CPU has been offline stands still for good.
    Timer& timer = timers[cpu];
    const std::uint64_t before = timer.count;
    if (::read(timer.event.get(), &timer.count, sizeof timer.count) <= 0 || timer.count == before)
      start_on(cpu);
  }
}

}  // namespace lockfilter::blame
