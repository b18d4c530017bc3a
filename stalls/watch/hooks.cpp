#include "stalls/watch/hooks.hpp"

namespace lockfilter::watch {

bool Hooks::attach(std::chrono::nanoseconds patience) {
  const auto has_finished = [&](const std::future<void>& call) {
    return call.wait_for(patience) == std::future_status::ready;
  };
  if (detaching_.valid() && !has_finished(detaching_)) return false;
  detaching_ = {};
  if (!attaching_.valid())
    attaching_ = helper_.start([instruments = instruments_] { instruments->probes.attach(); });
  if (!has_finished(attaching_)) return false;
  attaching_.get();
  return true;
}

void Hooks::detach() {
  attaching_ = {};
  if (!detaching_.valid())
    detaching_ = helper_.start([instruments = instruments_] { instruments->probes.detach(); });
}

}  // namespace lockfilter::watch
