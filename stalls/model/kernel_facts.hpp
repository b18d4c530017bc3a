#pragma once

#include <string>
#include <vector>

#include "bpf/abi/blame.h"
#include "kallsyms/functions.hpp"
#include "kernel/limit.hpp"
#include "kernel/lock_id.hpp"

namespace lockfilter::stalls {

using kallsyms::Address;
using kernel::Limit;
using kernel::LockId;
using kernel::NamedLock;
using ObjectPtr = std::shared_ptr<const kernel::LockObject>;

/// The names for an lf_cause_objects.
struct CauseObjects {
  std::string device, mount, peer;
  std::uint32_t net_namespace = 0;
  Limit cpu, memory, reads, writes;
  Limit io_cost, io_latency;  ///< Only for a task that sleeps in their code.
};

/// All that this folder asks about the kernel that reports come from. The tests make one up.
class KernelFacts {
 public:
  virtual ~KernelFacts() = default;

  virtual bool is_realtime() const = 0;
  /// The kernel's functions, as far as they have been read.
  virtual const kallsyms::Functions& functions() = 0;
  /// Empty if it is not known, as for the next two. This one may take long.
  virtual std::string function_at(Address address) = 0;
  /// As it is now.
  virtual std::string slab_cache_at(Address address) = 0;
  /// It is first asked for while the cgroup most likely exists.
  virtual std::string cgroup_path(std::uint64_t id) = 0;
  virtual NamedLock name(LockId lock) = 0;
  /// Null if it is not known. If it is the same as `before`, the result is that.
  virtual ObjectPtr object_around(const kernel::WaiterSample& waiter_sample, ObjectPtr before) = 0;

  // These are empty if they are not known.
  virtual CauseObjects name(const lf_cause_objects& objects) = 0;
  virtual std::string container_of(const std::string& cgroup) = 0;
  virtual std::vector<std::string> user_stack(std::uint32_t number) = 0;
  /// The innermost on it that is the program's own.
  virtual std::string user_function(std::uint32_t number) = 0;
  /// The number of the user stack of a task that is asleep, or 0. `places` gets the address in each frame.
  virtual std::uint32_t unwind(const lf_user_context& context, std::vector<Address>* places) = 0;
  /// The address of a variable in a task's program or libraries, or 0.
  virtual Address variable_in(const lf_user_context& context, const std::string& name) = 0;
  /// Texts that one of those files has at these addresses.
  virtual std::vector<std::string> constants_in(const lf_user_context& context,
                                                const std::vector<Address>& addresses) = 0;
};

inline NamedLock name(LockId lock, const ObjectPtr& object, KernelFacts& kernel) {
  NamedLock named = kernel.name(lock);
  named.object = object;
  return named;
}

}  // namespace lockfilter::stalls
