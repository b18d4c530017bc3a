#include "waits/stacks.hpp"

#include <algorithm>
#include <cstddef>
#include <cstring>

namespace lockfilter::waits {
namespace {

constexpr std::size_t most_stacks = 30'000;

}  // namespace

std::span<const __u64> addresses_in(const lf_frames& frames) {
  return {frames.addresses, std::min<std::size_t>(frames.depth, LF_BLAME_FRAMES)};
}

Stack Stacks::intern(const lf_frames& frames) {
  const std::span addresses = addresses_in(frames);
  if (addresses.empty() && frames.user_stack == 0) return nullptr;
  std::vector<Address> starts(offsetof(lf_frames, addresses) / sizeof(Address));
  std::memcpy(starts.data(), &frames, offsetof(lf_frames, addresses));
  for (const Address address : addresses)
    starts.push_back(kernel_.functions().find(address).value_or(kallsyms::Function{address}).address);
  if (const auto known = by_function_starts_.find(starts); known != by_function_starts_.end())
    return known->second;

  if (by_function_starts_.size() >= most_stacks && refusals_until_next_sweep_-- == 0) {
    std::erase_if(by_function_starts_, [](const auto& entry) { return entry.second.use_count() == 1; });
    refusals_until_next_sweep_ = by_function_starts_.size() > most_stacks * 9 / 10 ? most_stacks / 10 : 0;
  }
  if (by_function_starts_.size() >= most_stacks) {
    ++dropped_;
    return nullptr;
  }
  return by_function_starts_[std::move(starts)] =
             std::make_shared<const Trace>(Trace{{addresses.begin(), addresses.end()},
                                                 frames.activity,
                                                 kernel_.name(frames.objects),
                                                 frames.objects.is_of_path != 0,
                                                 frames.user_stack});
}

}  // namespace lockfilter::waits
