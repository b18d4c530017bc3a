// A report has more than its JSON does. As one is read, these functions work out the rest.
#pragma once

#include "stalls/model/report.hpp"

namespace lockfilter::stalls {

/// A lock as JSON has it.
struct LockNames {
  std::string name, label, lock_class, object;

  static LockNames of(const NamedLock& lock);
  /// A lock that has these names again.
  NamedLock lock(LockKind kind, Address address) const;
};

/// From a text that starts with a hexadecimal number. Otherwise 0.
Address address_in(std::string_view text);

/// Within one report, a task's numbers tell it from others.
void restore_identity(Task& task, std::optional<std::uint32_t> tid);
/// `limit` is that of the chain's cause.
void restore_words(Chain& chain, const Limit& limit);
/// Gives each chain to its lock and that lock's holders, or else to the stuck tasks.
void restore_chains(Report& report, std::vector<Chain> chains);
/// Releases up to 0.2 saved none, and their summary hedged only a guess in the last link.
void restore_root_evidence(Report& report);

}  // namespace lockfilter::stalls
