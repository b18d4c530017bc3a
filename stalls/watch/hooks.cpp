#include "stalls/watch/hooks.hpp"

namespace lockfilter::stalls::watch {

void Hooks::attach_timers() {
  probes_->find_wait_functions();
  detaching_ = helper_.start([probes = probes_] { probes->attach_timers(); });
  if (detaching_.wait_for(std::chrono::seconds{2}) == std::future_status::ready) detaching_.get();
}

bool Hooks::has_only_timers() {
  if (detaching_.valid() && is_ready(detaching_)) detaching_.get();
  return !is_attached_ && !attaching_.valid() && !detaching_.valid();
}

bool Hooks::attach(std::chrono::nanoseconds timeout) {
  const auto has_finished = [&](const std::future<void>& call) {
    return call.wait_for(timeout) == std::future_status::ready;
  };
  if (detaching_.valid() && !has_finished(detaching_)) return false;
  detaching_ = {};
  if (!attaching_.valid()) attaching_ = helper_.start([probes = probes_] { probes->attach(); });
  if (!has_finished(attaching_)) return false;
  attaching_.get();
  return is_attached_ = true;
}

void Hooks::detach() {
  if (std::exchange(is_attached_, false)) probes_->slow_timers_down();
  attaching_ = {};
  if (!detaching_.valid()) detaching_ = helper_.start([probes = probes_] { probes->detach(); });
}

}  // namespace lockfilter::stalls::watch
