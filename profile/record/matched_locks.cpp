#include "profile/record/matched_locks.hpp"

#include "kallsyms/lock_classes.hpp"

namespace lockfilter::record {
namespace {

/// Whether step `index` stands for any lock of a kind, and so does not say which one.
bool is_open_ended(const Plan& plan, std::size_t index) {
  const lf_lock& test = plan.program.locks[index];
  return plan.predicates[index].lock && test.where.place == LF_ANYWHERE && test.nesting == LF_NO_NESTING;
}

}  // namespace

MatchedLocks::MatchedLocks(const Plan& plan) : plan_(plan), names_(*plan.machine) {
  for (std::size_t step = 0; step < plan.predicates.size(); ++step) {
    if (is_open_ended(plan, step)) names_.list_now();  // Later, samples would be lost meanwhile.
  }
}

std::string MatchedLocks::name_of(const lf_kept& kept) {
  if (kept.step == 0) return {};
  const std::size_t step = kept.step - 1;
  if (!is_open_ended(plan_, step) || kept.lock == LF_RCU_ADDRESS)
    return plan_.locks[plan_.predicates[step].lock.value_or(0)].name;
  if (kept.is_own_mmap_lock != 0) return "mmap_lock";
  const LockKind kind =
      kallsyms::kind_of(static_cast<lf_class>(kept.lock_class), plan_.machine->kernel().is_realtime());
  if (kind == LockKind::futex) return "futex";  // Its key tells a reader nothing.
  return names_.name({kept.lock, kind, kept.lock_process}).text();
}

}  // namespace lockfilter::record
