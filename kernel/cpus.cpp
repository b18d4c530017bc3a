#include "kernel/cpus.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "base/errors.hpp"
#include "base/file.hpp"
#include "base/perf_event_open.hpp"
#include "base/text.hpp"
#include "bpf/abi/machine.h"

namespace lockfilter::kernel {

std::vector<int> parse_cpu_list(std::string_view list) {
  const auto malformed = [list] {
    return usage_error(formatted("'{}' is not a list of CPUs", list), "write one such as 0,2-3");
  };
  std::set<int> cpus;
  for (const std::string_view range : split(list, ',')) {
    const std::size_t dash = range.find('-');
    const auto first = parse_unsigned(range.substr(0, dash));
    const auto last = dash == std::string_view::npos ? first : parse_unsigned(range.substr(dash + 1));
    if (!first || !last || *first > *last || *last >= LF_MAX_CPUS) throw malformed();
    for (std::uint64_t cpu = *first; cpu <= *last; ++cpu) cpus.insert(cpu);
  }
  if (cpus.empty()) throw malformed();
  return {cpus.begin(), cpus.end()};
}

std::vector<int> online_cpus() { return parse_cpu_list(trim(read_file("/sys/devices/system/cpu/online"))); }

Fd open_event(perf_event_attr attr, pid_t tid, int cpu, std::string_view name) {
  Fd fd = perf_event_open(attr, tid, cpu);
  const int code = errno;
  if (fd || code == ESRCH) return fd;
  const std::string action = formatted("cannot open the event {}", name);
  if (code == ENOENT || code == EOPNOTSUPP) {
    throw unsupported_error(action + ": this machine cannot sample it", "cpu-clock works everywhere");
  }
  throw event_error(code, action);
}

void open_unless_offline(int cpu, const std::function<void()>& open) {
  try {
    open();
  } catch (const Error&) {
    if (std::ranges::count(online_cpus(), cpu) > 0) throw;
  }
}

/// An event on each CPU that does nothing but tell, by its clock, whether it still runs.
class Hotplug::Watch {
 public:
  Changes check() {
    Changes changes;
    std::erase_if(by_cpu_, [&](auto& entry) {
      if (is_running(entry.second)) return false;
      changes.gone.push_back(entry.first);
      return true;
    });
    for (const int cpu : online_cpus()) {
      if (by_cpu_.contains(cpu)) continue;
      open_unless_offline(cpu, [&] {
        Fd event = open_event({.type = PERF_TYPE_SOFTWARE,
                               .config = PERF_COUNT_SW_DUMMY,
                               .read_format = PERF_FORMAT_TOTAL_TIME_ENABLED},
                              -1, cpu, "dummy");
        by_cpu_.emplace(cpu, std::move(event));
        changes.arrived.push_back(cpu);
      });
    }
    return changes;
  }

 private:
  static bool is_running(const Fd& event) {
    const auto time_enabled = [&event] {
      std::array<std::uint64_t, 2> values{};
      return ::read(event.get(), values.data(), sizeof values) > 0 ? values[1] : 0;
    };
    const std::uint64_t before = time_enabled();
    if (time_enabled() != before) return true;
    ::usleep(1000);  // The clock may be coarse.
    return time_enabled() != before;
  }

  std::map<int, Fd> by_cpu_;
};

Hotplug::Hotplug() : watch_(std::make_shared<Watch>()), first_cpus_(watch_->check().arrived) {}

void Hotplug::start_check() {
  last_check_ = std::chrono::steady_clock::now();
  check_ = helper_.start([watch = watch_] { return watch->check(); });
}

std::vector<int> Hotplug::take_check() {
  Changes changes = check_.get();
  changed_.insert(changes.gone.begin(), changes.gone.end());
  changed_.insert(changes.arrived.begin(), changes.arrived.end());
  return std::move(changes.arrived);
}

std::vector<int> Hotplug::take_arrivals() {
  if (check_.valid()) return is_ready(check_) ? take_check() : std::vector<int>{};
  if (std::chrono::steady_clock::now() - last_check_ >= std::chrono::milliseconds{500}) start_check();
  return {};
}

std::set<int> Hotplug::finish() {
  if (check_.valid() && !helper_.await(check_)) return changed_;
  if (check_.valid()) take_check();
  start_check();
  if (helper_.await(check_)) take_check();
  return changed_;
}

}  // namespace lockfilter::kernel
