// CPUs, and perf events on them.
#pragma once

#include <linux/perf_event.h>

#include <future>
#include <set>
#include <string_view>
#include <vector>

#include "base/fd.hpp"
#include "base/helper_thread.hpp"

namespace lockfilter::kernel {

/// "0,2-3"
std::vector<int> parse_cpu_list(std::string_view list);
std::vector<int> online_cpus();

/// Nothing if `tid` has exited. `name` is for errors.
Fd open_event(perf_event_attr attr, pid_t tid, int cpu, std::string_view name);

/// Runs `open`, which opens events on `cpu`. It is no error if that has gone offline again.
void open_unless_offline(int cpu, const std::function<void()>& open);

/// Notices CPUs that go and come. An event whose CPU has been offline stands still for good, and has to be
/// opened anew. Looking takes locks, so it happens in the background.
class Hotplug {
 public:
  Hotplug();

  /// The CPUs that were online at first.
  const std::vector<int>& first_cpus() const { return first_cpus_; }
  /// The CPUs that have come online since the last call. It returns at once, and looks twice a second.
  std::vector<int> take_arrivals();
  /// All that have gone or come. It looks a last time.
  std::set<int> finish();

 private:
  struct Changes {
    std::vector<int> arrived, gone;
  };
  class Watch;

  void start_check();
  std::vector<int> take_check();

  std::shared_ptr<Watch> watch_;
  std::vector<int> first_cpus_;
  HelperThread helper_;
  std::future<Changes> check_;
  std::chrono::steady_clock::time_point last_check_ = std::chrono::steady_clock::now();
  std::set<int> changed_;
};

}  // namespace lockfilter::kernel
