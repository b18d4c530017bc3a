// Names what the accounts have, and so turns them into a report.
#pragma once

#include "stalls/attribution/timeline.hpp"
#include "stalls/model/report.hpp"

namespace lockfilter::stalls {

struct Run {
  std::uint64_t started = 0;
  bool selects_locks = false;                ///< Whether --lock was given.
  std::shared_ptr<const Snapshot> snapshot;  ///< From its end, if anything was stuck then.
  const Usage* usage = nullptr;
};

std::vector<Victim> victims_of(const Account& account, KernelFacts& kernel, const Run& run);
LockBlame describe(LockId lock, const Account& account, KernelFacts& kernel, const Run& run);
/// The `count` locks that were waited for most. Of the losses, only those of the accounts themselves.
/// Naming a lock can take long, so it passes over those that are negligible in a run of `duration_ns`.
Report describe(const Accounts& accounts, std::size_t count, KernelFacts& kernel, const Run& run,
                std::uint64_t duration_ns = 0);

}  // namespace lockfilter::stalls
