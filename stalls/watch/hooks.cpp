#include "stalls/watch/hooks.hpp"

namespace lockfilter::stalls::watch {

bool Hooks::attach(std::chrono::nanoseconds timeout) {
  const auto has_finished = [&](const std::future<void>& call) {
    return call.wait_for(timeout) == std::future_status::ready;
  };
  if (detaching_.valid() && !has_finished(detaching_)) return false;
  detaching_ = {};
  if (!attaching_.valid()) attaching_ = helper_.start([probes = probes_] { probes->attach(); });
  if (!has_finished(attaching_)) return false;
  attaching_.get();
  return true;
}

void Hooks::detach() {
  attaching_ = {};
  if (!detaching_.valid()) detaching_ = helper_.start([probes = probes_] { probes->detach(); });
}

}  // namespace lockfilter::stalls::watch
