// Groups a report's locks by their roots. Each group is one tree in text, and the first gives the cause.
#pragma once

#include "stalls/model/report.hpp"

namespace lockfilter::stalls {

struct Tree {
  const LockBlame* lock;
  /// The heaviest chain of the root that has the most of its waiting, with all of that root's. Nothing if no
  /// root has much.
  std::optional<Chain> chain;
  std::vector<const LockBlame*> others;  ///< Locks whose waiting is nearly all that root's too.
  std::vector<const Stuck*> stuck;       ///< Tasks behind it that wait for no lock.
};

/// As Tree::chain.
std::optional<Chain> main_chain_of(const std::vector<Chain>& chains, std::uint64_t wait_ns);
inline std::optional<Chain> main_chain_of(const LockBlame& lock) {
  return main_chain_of(lock.chains, lock.wait_ns);
}

/// Of the locks that share a root, the one with the longest chain shows it.
std::vector<Tree> trees_of(const Report& findings);

}  // namespace lockfilter::stalls
