#pragma once

#include "tests/why/why.hpp"

namespace lockfilter::test {

inline const std::string mutexes_path = LOCKFILTER_BINARY_DIR "/tests/unreported/mutexes";

/// A program that has said that it is ready.
class Ready : public Process {
 public:
  explicit Ready(const Words& command) : Process(command) {
    if (!eventually([this] { return !out().empty() || has_ended(); }) || has_ended())
      throw std::runtime_error("it did not start: " + err());
  }

  std::string id() const { return std::to_string(pid()); }
};

/// Of the first lock's waiting, the part that is blamed on a holder with that function on its user stack.
inline double share_in(const Blame& blame, std::string_view comm, std::string_view function) {
  double sum = 0;
  for (const Json& holder : blame.lock().at("holders")) {
    if (holder.at("comm") == comm && holder.at("user_stack").dump().find(function) != std::string::npos)
      sum += holder.at("blamed_ns").get<double>();
  }
  return sum / blame.lock().at("wait_ns").get<double>();
}

}  // namespace lockfilter::test
