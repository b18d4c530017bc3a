// Prints a program's map entries.
#include "base/text.hpp"
#include "filter/compile/internals.hpp"

namespace lockfilter {
namespace {

std::string jump_text(unsigned target) {
  return target == LF_ACCEPT ? "keep" : target == LF_REJECT ? "drop" : std::to_string(target);
}

std::string place_text(const lf_location& lock, const Lock& named) {
  switch (lock.place) {
    case LF_AT_ADDRESS: return named.address ? hex(*named.address) : "its address";
    case LF_ON_PATH: {
      std::string path = lock.starts_at_pid != 0 ? "process" : lock.start != 0 ? "inode" : "task";
      for (unsigned hop = 0; hop < lock.hop_count; ++hop)
        path = formatted("*({} + {})", path, lock.hops[hop]);
      return formatted("{} + {}", path, lock.address);
    }
    case LF_IN_SLAB: return "any address in the cache";
    case LF_IN_RUNQUEUE: return "any run queue";
    case LF_IN_ZONE: return "any zone";
    case LF_IN_MM: return "any mm";
    case LF_IN_OBJECT: return "any such struct";
    case LF_IN_PROCESS: return hex(lock.address) + " in that process";
    case LF_ON_FILE: return "that file's locks";
    default: return "any address";
  }
}

std::string test_text(const Plan& plan, std::size_t index) {
  const lf_step& step = plan.program.steps[index];
  const Predicate& predicate = plan.predicates[index];
  if (step.op == LF_MATCH_TEXT) return formatted("{} matches glob {}", predicate.field->name, step.glob);
  if (step.op == LF_TEST_LOCK) {
    const lf_lock& lock = plan.program.locks[index];
    std::vector<std::string> mechanisms = predicate.mechanisms;
    std::erase(mechanisms, "clock");
    return formatted("{} at {}{}", join(mechanisms, lock.is_timed ? " and " : " or "),
                     place_text(lock.where, plan.locks[*predicate.lock]),
                     lock.is_timed ? formatted(", ns in [{}, {}]", step.low, step.low + step.span) : "");
  }
  return formatted("word {}{} in [{}, {}]", step.word, step.mask == UINT64_MAX ? "" : " & " + hex(step.mask),
                   hex(step.low), hex(step.low + step.span));
}

}  // namespace

std::string Program::dump() const {
  std::string text = "step  true  false  test\n";
  for (std::size_t index = 0; index < plan_->predicates.size(); ++index) {
    const auto& next = plan_->program.steps[index].next[LF_STRICT];
    text += formatted("{:<4}  {:<4}  {:<5}  {}\n", index, jump_text(next[LF_TRUE]), jump_text(next[LF_FALSE]),
                      test_text(*plan_, index));
  }
  return text;
}

}  // namespace lockfilter
