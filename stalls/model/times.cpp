#include "stalls/model/times.hpp"

#include <algorithm>

namespace lockfilter::stalls {

Times account_for(std::span<const lf_times> parts, const std::map<Stack, std::uint64_t>& sleeps,
                  KernelFacts& kernel) {
  Times times;
  std::uint64_t on_cpu_or_in_waits = 0;
  for (const lf_times& part : parts) {
    on_cpu_or_in_waits += part.on_cpu + part.off_cpu_in_waits;
    times.runnable_ns += part.runnable;
    times.lock_ns += part.in_waits;
    times.other_ns += part.asleep;
  }
  times.running_ns = on_cpu_or_in_waits - std::min(times.lock_ns, on_cpu_or_in_waits);

  std::uint64_t sampled = 0;
  for (const auto& [stack, ns] : sleeps) sampled += ns;
  const double scale = sampled > times.other_ns ? 1.0 * times.other_ns / sampled : 1;

  std::map<std::string, Sleep> distinct;
  std::uint64_t left = times.other_ns;
  const auto add = [&](const Stack& stack, std::uint64_t ns) {
    if (ns == 0) return;
    const Activity activity = explain(State::sleeping, stack, kernel);
    distinct.try_emplace(activity.key(), Sleep{activity}).first->second.ns += ns;
    left -= ns;
  };
  for (const auto& [stack, ns] : sleeps) add(stack, std::min<std::uint64_t>(ns * scale, left));
  add(nullptr, left);

  for (auto& [key, sleep] : distinct) times.sleeps.push_back(std::move(sleep));
  std::ranges::stable_sort(times.sleeps, std::greater{}, &Sleep::ns);
  return times;
}

}  // namespace lockfilter::stalls
