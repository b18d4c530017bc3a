#pragma once

#include "stalls/attribution/findings.hpp"

namespace lockfilter::stalls {

/// Names the holders of a lock's waiting, and fills in its holders, its handoff and its unknown part. Where
/// the samples end in a task or a lock that was stuck at the end of the run, the snapshot from then carries
/// the chain on.
void add_holders(LockBlame& blame, const std::map<HoldingChain, Share>& shares, KernelFacts& kernel,
                 const Run& run);

}  // namespace lockfilter::stalls
