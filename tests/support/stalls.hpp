#pragma once

#include <set>
#include <stdexcept>
#include <string>

#include "base/process.hpp"
#include "tests/support/process.hpp"

namespace lockfilter::test {

inline const std::string stalls_path = LOCKFILTER_BINARY_DIR "/examples/stalls";

/// Returns once a task has been seen in that many different waits that no signal ends, as for a lock.
inline void await_waits(pid_t task, std::size_t count) {
  std::set<std::uint64_t> waits;
  const auto has_waited = [&] {
    if (status_value("/proc/" + std::to_string(task), "State").value_or("").starts_with('D'))
      waits.insert(switches_of(task));
    return waits.size() >= count;
  };
  if (!eventually(has_waited)) throw std::runtime_error("the victim does not wait");
}

/// One of the stalls of examples/stalls.cpp, under way. This process is its victim.
class Stall : public Process {
 public:
  explicit Stall(Words arguments) : Process((arguments.insert(arguments.begin(), stalls_path), arguments)) {
    if (!eventually([this] { return !out().empty() || !err().empty(); }) || !err().empty())
      throw std::runtime_error("the stall did not start: " + err());
  }

  std::string victim() const { return std::to_string(pid()); }

  void await_waits(std::size_t count) const { test::await_waits(pid(), count); }
};

}  // namespace lockfilter::test
