// What is worth saying of a lock's holders, and what to do next.
#pragma once

#include <span>

#include "waits/findings.hpp"

namespace lockfilter::waits {

using Holders = std::vector<const Holder*>;

std::uint64_t blame_of(const Holders& holders);

struct CallPath {
  std::uint64_t blamed_ns = 0;
  std::span<const Frame> frames;  ///< Leaf first. Empty for what has no frame in common.
};

/// Sums up stacks. A callee with `heavy_ns` of blame gets a path of its own, and the light ones together make
/// one for their caller.
std::vector<CallPath> summarize_stacks(const Holders& holders, double heavy_ns);

/// What the advice depends on.
struct Circumstances {
  std::string target;    ///< The options that chose the waiters, for a shell.
  bool can_hook = true;  ///< Whether --lock can attach function hooks on this kernel.
};

/// Whether --lock can do more for this lock on this kernel.
bool can_track(const LockBlame& lock, const Circumstances& circumstances);

/// The command that tells more about it.
std::string next_command(const LockBlame& lock, const Circumstances& circumstances);

}  // namespace lockfilter::waits
