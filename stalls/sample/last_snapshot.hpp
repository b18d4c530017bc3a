// Samples follow a chain only through locks, and only to holders that name themselves in time. For tasks that
// are still stuck as a run ends, blame takes the snapshot that why does.
#pragma once

#include "base/helper_thread.hpp"
#include "kernel/followed_target.hpp"
#include "stalls/attribution/attributor.hpp"
#include "stalls/attribution/findings.hpp"
#include "stalls/sample/live_kernel.hpp"

namespace lockfilter::stalls::sample {

bool has_stuck_wait(std::span<const lf_wait_total> unfinished);
/// `sleeps` are those of the whole run.
bool has_stuck_sleep(std::span<const lf_open_time> open, const Sleeps& sleeps, LiveKernel& kernel);

/// Loads why's programs only now, since most runs need no snapshot. Throws if that has to wait for a lock.
std::shared_ptr<const Snapshot> take_last_snapshot(const LiveMachine& machine,
                                                   const kernel::FollowedTarget& target, LiveKernel& kernel,
                                                   HelperThread& loader);

/// Adds the target's tasks that are stuck in other waits than the `counted` ones.
void add_stuck_tasks(Report& findings, const Snapshot& snapshot, std::span<const lf_wait_total> counted);

}  // namespace lockfilter::stalls::sample
