#pragma once

#include <memory>

#include "bpf/abi/target.h"
#include "filter/attach/live_machine.hpp"
#include "kernel/target.hpp"

struct bpf_object;

namespace lockfilter::kernel {

/// The maps in which programs built on bpf/track/target.h follow a target.
class FollowedTarget {
 public:
  FollowedTarget(const Target& target, const LiveMachine& machine);

  /// Gives an opened BPF object the maps. The caller then loads it.
  void prepare(bpf_object* object) const;

 private:
  lf_target settings_{};
  std::shared_ptr<const Fd> followed_, named_;  ///< So that a helper thread can own a copy.
};

}  // namespace lockfilter::kernel
