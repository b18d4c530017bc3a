#include "profile/record/lock_names.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "kallsyms/lock_classes.hpp"

namespace lockfilter::record {
namespace {

/// Whether step `index` stands for any lock of a kind, and so does not say which one.
bool is_open_ended(const Plan& plan, std::size_t index) {
  const lf_lock& test = plan.program.locks[index];
  return plan.predicates[index].lock && test.place == LF_ANYWHERE && test.nesting == LF_NO_NESTING;
}

}  // namespace

LockNames::LockNames(const Plan& plan, const Kernel& kernel) : plan_(plan) {
  bool needs_list = false;
  for (std::size_t step = 0; step < plan.predicates.size(); ++step) needs_list |= is_open_ended(plan, step);
  if (!needs_list || plan.machine->kernel().try_symbols() == nullptr) return;
  for (Lock& lock : kernel.locks().locks) {
    if (lock.address && lock.kind)
      static_locks_.try_emplace({*lock.address, *lock.kind}, std::move(lock.name));
  }
}

std::string LockNames::name_of(const lf_kept& kept) const {
  if (kept.step == 0) return {};
  const std::size_t step = kept.step - 1;
  if (!is_open_ended(plan_, step) || kept.lock == LF_RCU_ADDRESS)
    return plan_.locks[plan_.predicates[step].lock.value_or(0)].name;
  if (kept.is_own_mmap_lock != 0) return "mmap_lock";
  const LockKind kind =
      kallsyms::kind_of(static_cast<lf_class>(kept.lock_class), plan_.machine->kernel().is_realtime());
  const auto known = static_locks_.find({kept.lock, kind});
  return known != static_locks_.end() ? known->second : concat(hex(kept.lock), " as ", to_string(kind));
}

}  // namespace lockfilter::record
