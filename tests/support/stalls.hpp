#pragma once

#include <set>
#include <stdexcept>
#include <string>

#include "base/process.hpp"
#include "tests/support/process.hpp"

namespace lockfilter::test {

inline const std::string stalls_path = LOCKFILTER_BINARY_DIR "/examples/stalls";

/// One of the stalls of examples/stalls.cpp, under way. This process is its victim.
class Stall : public Process {
 public:
  explicit Stall(Words arguments) : Process((arguments.insert(arguments.begin(), stalls_path), arguments)) {
    if (!eventually([this] { return !out().empty() || !err().empty(); }) || !err().empty())
      throw std::runtime_error("the stall did not start: " + err());
  }

  std::string victim() const { return std::to_string(pid()); }

  /// Returns once the victim has been seen in that many different waits for a lock.
  void await_waits(std::size_t count) const {
    std::set<std::uint64_t> waits;
    const auto has_waited = [&] {
      if (status_value("/proc/" + victim(), "State").value_or("").starts_with('D'))
        waits.insert(switches_of(pid()));
      return waits.size() >= count;
    };
    if (!eventually(has_waited)) throw std::runtime_error("the victim does not wait");
  }
};

}  // namespace lockfilter::test
