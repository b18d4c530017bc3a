#pragma once

#include "stalls/attribution/findings.hpp"

namespace lockfilter::waits {

/// Names the culprits of a lock's waiting, and fills in its holders, its handoff and its unknown part. Where
/// the samples end in a task or a lock that was stuck at the end of the run, the look from then carries the
/// chain on.
void add_holders(LockBlame& blame, const std::map<Culprit, Share>& shares, KernelFacts& kernel,
                 const Run& run);

}  // namespace lockfilter::waits
