#pragma once

#include <chrono>
#include <deque>
#include <map>
#include <set>

#include "filter/attach/slab_caches.hpp"
#include "filter/compile/object_types.hpp"
#include "kernel/lock_id.hpp"
#include "kernel/object_names.hpp"

namespace lockfilter::kernel {

/// Finds the struct that a lock is in. It takes a type only if BTF has a lock of that kind at that offset,
/// and the memory passes the type's test.
class Objects {
 public:
  Objects(const LiveMachine& machine, Cgroups& cgroups)
      : machine_(machine), names_(machine, cgroups), slabs_(machine) {}

  /// Null if it is not known. If it is the same as `before`, the result is that.
  std::shared_ptr<const LockObject> around(const WaiterSample& waiter_sample,
                                           std::shared_ptr<const LockObject> before);

  std::string slab_cache_at(Address address) { return slabs_.slab_at(address).cache_name; }
  ObjectNames& names() { return names_; }

 private:
  struct Candidate {
    const KnownType* type;
    kallsyms::Types::LockMember member;

    Address object_around(Address lock) const { return lock - member.offset - type->test.member; }
  };

  void add(KnownType type);
  /// Modules come and go, so this is tried again now and then.
  void add_missing_types();
  void add_type_of_cache(const std::string& cache);
  bool fits(const Candidate& candidate, const WaiterSample& waiter_sample,
            const kallsyms::StructReader& then);
  std::shared_ptr<const LockObject> describe(const Candidate& candidate, const WaiterSample& waiter_sample,
                                             const kallsyms::StructReader& then,
                                             const std::shared_ptr<const LockObject>& before);

  std::shared_ptr<const LockObject> around_unreported(const WaiterSample& waiter_sample,
                                                      const kallsyms::StructReader& then,
                                                      std::shared_ptr<const LockObject> before);

  const LiveMachine& machine_;
  ObjectNames names_;
  SlabCaches slabs_;
  std::deque<KnownType> types_;
  std::vector<Candidate> candidates_;
  std::map<std::string, std::size_t> candidate_of_class_;
  std::set<const ObjectType*> settled_;
  std::set<std::string> caches_tried_;
  std::chrono::steady_clock::time_point next_try_;
};

}  // namespace lockfilter::kernel
