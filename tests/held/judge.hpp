#pragma once

#include <functional>
#include <string>
#include <vector>

#include "lockfilter/lockfilter.hpp"
#include "tests/support/sampler.hpp"

namespace lockfilter::test {

/// Takes one sample at each "look" of a script.
perf_event_attr watchpoint();

/// Gives the exact verdict of filters at each "look" of a script. A watchpoint takes one sample there,
/// even with interrupts off, and its IP tells which look it was. Since hooks take long to attach, all
/// the filters and their negations are loaded as one, and the thread's name chooses among them.
class Judge {
 public:
  explicit Judge(std::vector<std::string> filters, const Kernel* kernel = nullptr);

  /// One letter for each look of `scenario` by this thread, in order of number: T, F, or ? if undecided.
  std::string verdicts(const std::string& filter, const std::function<void()>& scenario);
  std::string verdicts(const std::string& filter, const std::string& script);

  const Filter& filter() const { return filter_; }

 private:
  std::vector<std::string> filters_;
  Filter filter_;
};

}  // namespace lockfilter::test
