#pragma once

#include <string>

#include "kallsyms/functions.hpp"
#include "session/lock_id.hpp"

namespace lockfilter::waits {

using kallsyms::Address;
using session::LockId;
using session::NamedLock;

/// All that this folder asks about the kernel that reports come from. The tests make one up.
class KernelFacts {
 public:
  virtual ~KernelFacts() = default;

  virtual bool is_realtime() const = 0;
  /// Those that are known so far.
  virtual const kallsyms::Functions& functions() = 0;
  /// Empty if it is not known, as for the next two. This one may take long.
  virtual std::string function_at(Address address) = 0;
  /// As it is now.
  virtual std::string slab_cache_at(Address address) = 0;
  /// It is first asked for while the cgroup most likely exists.
  virtual std::string cgroup_path(std::uint64_t id) = 0;
  virtual NamedLock name(LockId lock) = 0;
};

}  // namespace lockfilter::waits
