#include "stalls/model/stacks.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstring>

namespace lockfilter::stalls {
namespace {

constexpr std::size_t max_stacks = 30'000;

/// Where a limit makes the task itself sleep.
bool throttles_caller(std::string_view function) {
  constexpr std::array names{"mem_cgroup_handle_over_high", "ioc_rqos_throttle", "blkcg_iolatency_throttle",
                             "blkcg_maybe_throttle_"};
  if (function.starts_with("__")) function.remove_prefix(2);
  return std::ranges::any_of(names, [&](const char* name) { return function.starts_with(name); });
}

}  // namespace

std::span<const __u64> addresses_in(const lf_frames& frames) {
  return {frames.addresses, std::min<std::size_t>(frames.depth, LF_BLAME_FRAMES)};
}

Stack Stacks::intern(const lf_frames& frames, bool is_current) {
  const std::span addresses = addresses_in(frames);
  if (addresses.empty() && frames.user_stack == 0 &&
      !(is_current && (frames.activity.flags & LF_IN_SYSCALL) != 0))
    return nullptr;
  std::vector<Address> starts(offsetof(lf_frames, addresses) / sizeof(Address));
  bool needs_cgroups = false;
  for (const Address address : addresses) {
    const kallsyms::Function function =
        kernel_.functions().find(address).value_or(kallsyms::Function{address});
    starts.push_back(function.address);
    needs_cgroups |= throttles_caller(function.name);
  }
  // The cgroups are left out unless they matter, or each would have a copy of every stack.
  lf_frames facts = frames;
  if (!needs_cgroups) facts.objects.own_cgroups = 0;
  std::memcpy(starts.data(), &facts, offsetof(lf_frames, addresses));
  if (const auto known = by_function_starts_.find(starts); known != by_function_starts_.end())
    return known->second;

  if (by_function_starts_.size() >= max_stacks && refusals_until_next_purge_-- == 0) {
    std::erase_if(by_function_starts_, [](const auto& entry) { return entry.second.use_count() == 1; });
    refusals_until_next_purge_ = by_function_starts_.size() > max_stacks * 9 / 10 ? max_stacks / 10 : 0;
  }
  if (by_function_starts_.size() >= max_stacks) {
    ++dropped_;
    return nullptr;
  }
  return by_function_starts_[std::move(starts)] =
             std::make_shared<const Trace>(Trace{{addresses.begin(), addresses.end()},
                                                 frames.activity,
                                                 kernel_.name(facts.objects),
                                                 frames.objects.is_of_path != 0,
                                                 frames.user_stack});
}

}  // namespace lockfilter::stalls
