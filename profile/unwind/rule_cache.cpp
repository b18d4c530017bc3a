#include "profile/unwind/rule_cache.hpp"

namespace lockfilter::unwind {

FrameRule RuleCache::look_up(Binary& binary, std::uint64_t offset) {
  std::optional<FrameRule> rule;
  if (tables_.sframe) rule = binary.sframe_rule(offset);
  if (tables_.eh_frame && !rule) rule = binary.eh_frame_rule(offset);
  if (!rule) rule = binary.conventional_rule(offset);

  constexpr std::size_t max_warnings = 20;
  if (std::string warning = binary.take_warning(); !warning.empty() && warnings_.size() < max_warnings) {
    warnings_.push_back(std::move(warning));
  }
  return rule.value_or(FrameRule{});
}

}  // namespace lockfilter::unwind
