#include "waits/summary.hpp"

#include "base/text.hpp"
#include "profile/report/formats.hpp"

namespace lockfilter::waits {
namespace {

/// Without the frames that only say that the task is off the CPU.
std::span<const Frame> telling_frames(const Holder& holder) {
  std::span frames(holder.stack);
  while (holder.state != State::running && frames.size() > 1 && report::is_scheduler(frames.front().function))
    frames = frames.subspan(1);
  return frames;
}

/// For stacks whose outermost `depth` frames are the same.
void summarize(const Holders& holders, std::size_t depth, double heavy_ns, std::vector<CallPath>& paths) {
  std::map<std::string_view, Holders> callees;
  for (const Holder* holder : holders) {
    const auto frames = telling_frames(*holder);
    if (depth < frames.size()) callees[frames[frames.size() - 1 - depth].function].push_back(holder);
  }
  const std::uint64_t all = blame_of(holders);
  std::uint64_t rest = all;
  for (const auto& [function, callers] : callees) {
    const std::uint64_t share = blame_of(callers);
    if (share < std::min(heavy_ns, 0.6 * all)) continue;
    summarize(callers, depth + 1, heavy_ns, paths);
    rest -= share;
  }
  if (rest > 0) paths.push_back({rest, telling_frames(*holders.front()).last(depth)});
}

}  // namespace

std::uint64_t blame_of(const Holders& holders) {
  std::uint64_t sum = 0;
  for (const Holder* holder : holders) sum += holder->blamed_ns;
  return sum;
}

std::vector<CallPath> summarize_stacks(const Holders& holders, double heavy_ns) {
  std::vector<CallPath> paths;
  summarize(holders, 0, heavy_ns, paths);
  return paths;
}

// An mmap_lock has tracepoints of its own.
bool can_track(const LockBlame& lock, const Circumstances& circumstances) {
  return circumstances.can_hook || lock.lock.id.process != 0;
}

std::string next_command(const LockBlame& lock, const Circumstances& circumstances) {
  const std::string name = lock.lock.text();
  const bool is_mystery = lock.needs_tracking && lock.unknown_ns > lock.wait_ns / 2;
  if (is_mystery && can_track(lock, circumstances))
    return concat("lockfilter blame --lock ", shell_word(name), " ", circumstances.target);

  const auto is_by_owner = [&] {
    return !lock.holders.empty() && lock.holders.front().evidence == LF_BY_OWNER;
  };
  std::string filter = concat("lock_blocking(", name, ")");
  // Where the kernel refuses hooks, a filter sees only the holders that a lock records.
  if (is_mystery || (!can_track(lock, circumstances) && !is_by_owner())) {
    filter = concat("lock_waiting(", name, ")");
  } else if (!can_track(lock, circumstances) &&
             (lock.lock.id.kind == LockKind::rwsem || lock.lock.id.kind == LockKind::rwlock)) {
    filter += ":W";
  }
  return "lockfilter record -a -g " + shell_word(filter);
}

}  // namespace lockfilter::waits
