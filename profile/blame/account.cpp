#include "profile/blame/account.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace lockfilter::blame {

TaskKey TaskKey::of(const lf_task_id& task) {
  TaskKey key{task.pid, task.tid, task.cgroup};
  std::copy_n(task.comm, ::strnlen(task.comm, key.comm.size() - 1), key.comm.begin());
  return key;
}

void Account::add(const lf_tally& tally) {
  is_spinning_lock = LF_IS(tally.lock.family, LF_CPU_CLASSES);
  waits += tally.count;
  unfinished_waits += tally.unfinished;
  wait_ns += tally.total;
  unsampled_ns += tally.unsampled;
  longest_ns = std::max<std::uint64_t>(longest_ns, tally.longest);
}

std::map<Cause, std::uint64_t> Account::divide() const {
  double sampled = 0;
  for (const auto& [cause, weight] : sampled_ns) sampled += weight;
  // Samples fall short by chance, and are scaled up. But a spinning lock's fall short for a reason, since
  // holders with interrupts off are never seen.
  const double largest_scale = is_spinning_lock ? 1 : 2;
  const std::uint64_t explicable = wait_ns - std::min(unsampled_ns, wait_ns);
  const double scale = sampled > 0 ? std::min(explicable / sampled, largest_scale) : 0;

  std::map<Cause, std::uint64_t> shares;
  double running_total = 0;
  std::uint64_t given = 0;
  for (const auto& [cause, weight] : sampled_ns) {
    running_total += weight;
    const auto total = std::min<std::uint64_t>(std::llround(running_total * scale), explicable);
    if (total > given) shares[cause] = total - given;
    given = total;
  }
  if (given < wait_ns) shares[Cause{}] += wait_ns - given;
  return shares;
}

}  // namespace lockfilter::blame
