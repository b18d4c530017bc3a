#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace lockfilter {

/// Kinds may be added. raw_spinlock appears only on PREEMPT_RT, where it differs from spinlock.
enum class LockKind {
  mutex,
  rt_mutex,
  rwsem,
  percpu_rwsem,
  semaphore,
  spinlock,
  raw_spinlock,
  rwlock,
  srcu,
  rcu,
  vma,
  socket,
  folio,
  flock,
  futex,
  runtime  ///< Of Python, Java or PostgreSQL. Blame shows these, and no filter can name one.
};

/// As a filter spells it: "percpu-rwsem".
std::string_view to_string(LockKind kind);

/// A lock, or a set of locks, that a filter can name.
struct Lock {
  std::string name;                      ///< Accepted in a filter.
  std::string module;                    ///< Empty outside modules.
  std::optional<LockKind> kind;          ///< None for a set of several kinds.
  std::optional<std::uint64_t> address;  ///< None unless it is one fixed lock.
  std::string evidence;                  ///< What tells the kind: stated, btf, call-site, name or built-in.
  std::string detail;                    ///< The evidence in words, for people.
};

}  // namespace lockfilter
