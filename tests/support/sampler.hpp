#pragma once

#include <linux/perf_event.h>

#include <cstdint>
#include <vector>

#include "base/fd.hpp"
#include "base/mapping.hpp"

namespace lockfilter::test {

perf_event_attr software_event(std::uint64_t config, std::uint64_t period);
Fd open_event(perf_event_attr attr, int tid = 0, int cpu = -1);

/// A perf event on one thread, with a ring to read its samples from. It starts disabled.
class Sampler {
 public:
  struct Sample {
    std::uint64_t ip;
    std::uint32_t pid, tid;
  };

  /// Adds the IP and TID sample types to `attr`. Any others must be ones that come after them.
  explicit Sampler(perf_event_attr attr, int tid = 0, int cpu = -1);

  int fd() const { return fd_.get(); }
  void enable() const;
  void disable() const;
  /// The samples since the last call.
  std::vector<Sample> take();

  template <class Work>
  std::vector<Sample> during(const Work& work) {
    enable();
    work();
    disable();
    return take();
  }

 private:
  Fd fd_;
  Mapping ring_;
};

}  // namespace lockfilter::test
