#pragma once

#include <stdexcept>
#include <string>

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
};

}  // namespace lockfilter::test
