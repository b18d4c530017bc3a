#include "stalls/incidents/floods.hpp"

#include <algorithm>
#include <numeric>

namespace lockfilter::stalls::incidents {
namespace {

constexpr std::uint64_t pause_between_floods_ns = 60'000'000'000;

struct Peaks {
  std::size_t first = 0, longest = 0;
};

/// Of each flood, by the index of its latest file.
std::map<std::size_t, Peaks> peaks_of(std::span<const Stored> files) {
  // A hang is saved last when it ends, so only the numbers tell which incident began first.
  std::vector<std::size_t> order(files.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t i) { return std::pair(files[i].id.run, files[i].id.number); });
  const auto follows = [](const Stored& next, const Stored& previous) {
    const std::uint64_t apart_ns = std::chrono::abs(next.started - previous.started).count();
    return next.id.run == previous.id.run && apart_ns < previous.duration_ns + pause_between_floods_ns;
  };

  std::map<std::size_t, Peaks> floods;
  for (auto each = order.begin(); each != order.end();) {
    Peaks peaks{*each, *each};
    std::size_t latest = *each;
    for (++each; each != order.end() && follows(files[*each], files[each[-1]]); ++each) {
      if (files[*each].duration_ns > files[peaks.longest].duration_ns) peaks.longest = *each;
      latest = std::max(latest, *each);
    }
    floods[latest] = peaks;
  }
  return floods;
}

/// The most valuable first. Earlier floods get half of the room at most, or they would in the end fill it.
std::vector<std::size_t> to_spare(std::span<const Stored> files, std::uint64_t room) {
  std::vector<std::size_t> spared;
  std::vector<bool> is_spared(files.size());
  std::uint64_t bytes = 0;
  const auto spare = [&](std::size_t index) {
    if (is_spared[index]) return;
    is_spared[index] = true;
    spared.push_back(index);
    bytes += files[index].bytes;
  };

  std::size_t longest = 0;
  for (std::size_t i = 0; i < files.size(); ++i) {
    if (files[i].is_under_way) spare(i);
    if (files[i].duration_ns >= files[longest].duration_ns) longest = i;
  }
  spare(longest);
  const std::map<std::size_t, Peaks> floods = peaks_of(files);
  for (auto flood = floods.rbegin(); flood != floods.rend(); ++flood) {
    if (flood != floods.rbegin() && bytes >= room / 2) break;
    spare(flood->second.first);
    spare(flood->second.longest);
  }
  return spared;
}

}  // namespace

bool Admission::admits(const std::string& kind, std::uint64_t length_ns, std::uint64_t now) {
  std::erase_if(floods_,
                [&](const auto& entry) { return now >= entry.second.last_seen + pause_between_floods_ns; });
  const auto known = floods_.find(kind);
  if (known != floods_.end()) known->second.last_seen = now;
  const std::uint64_t longest_ns = known != floods_.end() ? known->second.longest_admitted_ns : 0;
  // It must be longer by a margin, or lengths that creep up would use the allowance for a new kind.
  const bool stands_out = length_ns > longest_ns + longest_ns / 10;
  if (!for_any_.admits(now) && !(stands_out && for_first_and_longest_.admits(now))) return false;
  floods_[kind] = {now, std::max(longest_ns, length_ns)};
  return true;
}

std::vector<std::size_t> to_remove(std::span<const Stored> files, std::uint64_t room) {
  std::uint64_t bytes = 0;
  for (const Stored& file : files) bytes += file.bytes;
  if (bytes <= room) return {};

  const std::vector<std::size_t> spared = to_spare(files, room);
  std::vector<std::size_t> worth(files.size()), order(files.size());
  for (std::size_t i = 0; i < spared.size(); ++i) worth[spared[i]] = spared.size() - i;
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t i) { return worth[i]; });
  std::size_t count = 0;
  while (bytes > room) bytes -= files[order[count++]].bytes;
  order.resize(count);
  return order;
}

}  // namespace lockfilter::stalls::incidents
