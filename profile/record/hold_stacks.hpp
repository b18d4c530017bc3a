#pragma once

#include <unordered_map>
#include <vector>

#include "base/fd.hpp"
#include "base/mapping.hpp"
#include "profile/record/kernel_frames.hpp"

struct bpf_object;

namespace lockfilter::record {

/// The tables in which the hooks keep the kernel stack that took each lock.
class HoldStacks {
 public:
  /// Unless they are wanted, the tables take no room.
  explicit HoldStacks(bool are_wanted);

  /// Gives an opened BPF object the tables.
  void prepare(bpf_object* object) const;
  /// The frames of an lf_kept.stack, from the lock function's caller on. Empty if there are none.
  const std::vector<std::uint64_t>& frames_of(std::uint64_t stack, const KernelFrames& kernel);

 private:
  Fd sites_, stacks_;
  Mapping view_;
  std::unordered_map<std::uint64_t, std::vector<std::uint64_t>> frames_;
};

}  // namespace lockfilter::record
