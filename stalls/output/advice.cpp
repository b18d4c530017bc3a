#include "stalls/output/advice.hpp"

#include "base/text.hpp"
#include "kallsyms/lock_classes.hpp"

namespace lockfilter::stalls {

bool is_negligible(const LockBlame& lock, const Report& findings, const Circumstances& circumstances) {
  return !circumstances.is_narrowed && is_negligible(lock.wait_ns, lock.longest_ns, findings.duration_ns);
}

// An mmap_lock has tracepoints of its own.
bool can_track(const LockBlame& lock, const Circumstances& circumstances) {
  return circumstances.can_hook || lock.lock.id.process != 0;
}

std::string next_command(const Report& findings, const Circumstances& circumstances) {
  if (circumstances.is_saved) return "";
  if (findings.locks.empty() || is_negligible(findings.locks.front(), findings, circumstances))
    return circumstances.leaves_out_children ? "lockfilter blame --tree " + circumstances.target : "";

  const LockBlame& lock = findings.locks.front();
  if (is_freeze_lock(lock.lock) || !lock.without_holder_ns.empty()) return "";
  const std::string name = lock.lock.exact_label();
  if (lock.lock.id.kind == LockKind::rcu) return "lockfilter record -a -g 'lock_held(rcu):W'";
  const bool is_by_owner = !lock.holders.empty() && lock.holders.front().evidence == LF_BY_OWNER;
  if (kallsyms::is_unreported(lock.lock.id.kind)) {
    // A filter can follow only the holders that such a lock records.
    const bool is_recorded = is_by_owner && lock.lock.object && !lock.lock.object->exact_name.empty();
    return is_recorded ? "lockfilter record -a -g " + shell_word(formatted("lock_held({})", name)) : "";
  }
  const bool is_mystery = lock.needs_tracking && lock.unknown_ns > lock.wait_ns / 2;
  if (is_mystery && can_track(lock, circumstances))
    return formatted("lockfilter blame --lock {} {}", shell_word(name), circumstances.target);

  std::string filter = formatted("lock_blocking({})", name);
  // Where the kernel refuses hooks, a filter sees only the holders that a lock records.
  if (is_mystery || (!can_track(lock, circumstances) && !is_by_owner)) {
    filter = formatted("lock_waiting({})", name);
  } else if (!can_track(lock, circumstances) &&
             (lock.lock.id.kind == LockKind::rwsem || lock.lock.id.kind == LockKind::rwlock)) {
    filter += ":W";
  }
  return "lockfilter record -a -g " + shell_word(filter);
}

}  // namespace lockfilter::stalls
