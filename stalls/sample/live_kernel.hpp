#pragma once

#include "stalls/sample/futexes.hpp"
#include "profile/report/containers.hpp"
#include "kernel/cgroups.hpp"
#include "kernel/lock_names.hpp"
#include "kernel/objects.hpp"
#include "kernel/symbols.hpp"
#include "stalls/model/kernel_facts.hpp"

namespace lockfilter::blame {

/// Answers the ledger's questions from the running kernel.
class LiveKernel : public waits::KernelFacts {
 public:
  explicit LiveKernel(const LiveMachine& machine);
  /// One that has forgotten all that can change, and keeps the names that take long to find.
  std::shared_ptr<LiveKernel> renewed() const;

  bool is_realtime() const override { return is_realtime_; }
  const kallsyms::Functions& functions() override { return symbols_.known(); }
  std::string function_at(Address address) override;
  std::string slab_cache_at(Address address) override { return objects_.slab_cache_at(address); }
  std::string cgroup_path(std::uint64_t id) override { return cgroups_.path_of(id); }
  session::NamedLock name(session::LockId lock) override { return static_locks_->name(lock); }
  waits::ObjectPtr object_around(const session::Sighting& sighting, waits::ObjectPtr before) override;
  waits::CauseObjects name(const lf_cause_objects& objects) override;
  std::string container_of(const std::string& cgroup) override;
  std::vector<std::string> user_stack(std::uint32_t number) override;
  std::string user_function(std::uint32_t number) override;
  std::uint32_t unwind(const lf_user_context& context) override { return user_stacks_.number_of(context); }

  UserStacks& user_stacks() { return user_stacks_; }
  void list_static_locks() { static_locks_->list_now(); }
  session::ObjectNames& object_names() { return objects_.names(); }
  std::vector<IdleFutex> take_idle_futexes() { return futexes_.take_idle(); }

 private:
  LiveKernel(const LiveMachine& machine, std::shared_ptr<session::LockNames> static_locks);

  const LiveMachine& machine_;
  bool is_realtime_;
  std::shared_ptr<session::LockNames> static_locks_;
  session::Symbols symbols_;
  session::Cgroups cgroups_;
  session::Objects objects_;
  UserStacks user_stacks_{machine_};
  Futexes futexes_{machine_, user_stacks_};
  std::optional<report::PodNames> pods_;
};

}  // namespace lockfilter::blame
