#pragma once

#include "stalls/attribution/findings.hpp"

namespace lockfilter::stalls {

/// Names the holders of a lock's waiting, and fills in its holders, its handoff and its unknown part. Where
/// the samples end in a task or a lock that was stuck at the end of the run, the snapshot from then carries
/// the chain on. `journal` is the device, if the wait is for the journal of one.
void add_holders(LockBlame& blame, const std::map<HoldingChain, Share>& shares, KernelFacts& kernel,
                 const Run& run, const std::string& journal = {});

}  // namespace lockfilter::stalls
