#include "profile/record/hold_stacks.hpp"

#include <algorithm>

#include "bpf/abi/record.h"
#include "filter/attach/bpf_support.hpp"

namespace lockfilter::record {

HoldStacks::HoldStacks(bool are_wanted)
    : sites_(create_array<lf_row_sites>("lf_sites", are_wanted ? LF_ROWS + possible_cpus() : 0)),
      stacks_(create_array<lf_stack>("lf_stacks", are_wanted ? 1 << LF_STACK_BITS : 0, BPF_F_MMAPABLE)) {
  if (are_wanted)
    view_ = {stacks_.get(), sizeof(lf_stack) << LF_STACK_BITS, PROT_READ, "the stacks of holds"};
}

void HoldStacks::prepare(bpf_object* object) const {
  share_maps(object, {{"lf_sites", sites_}, {"lf_stacks", stacks_}});
}

const std::vector<std::uint64_t>& HoldStacks::frames_of(std::uint64_t stack, const KernelFrames& kernel) {
  std::vector<std::uint64_t>& frames = frames_[stack];
  if (stack == 0 || !frames.empty()) return frames;
  const lf_stack& entry = view_.as<const lf_stack>()[stack - 1];
  std::vector<std::uint64_t> all(entry.frames, entry.frames + entry.depth);
  const auto hooked = std::ranges::find_if(all, [&](std::uint64_t at) { return kernel.is_hook_site(at); });
  if (entry.caller != 0 && all.end() - hooked > 1 && hooked[1] != entry.caller)
    all.insert(hooked + 1, entry.caller);
  frames.assign(std::ranges::find_if_not(all, [&](std::uint64_t at) { return kernel.is_in_lock_hook(at); }),
                all.end());
  return frames;
}

}  // namespace lockfilter::record
