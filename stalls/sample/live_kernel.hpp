#pragma once

#include "kernel/cgroups.hpp"
#include "kernel/lock_names.hpp"
#include "kernel/objects.hpp"
#include "kernel/symbols.hpp"
#include "profile/report/containers.hpp"
#include "stalls/model/kernel_facts.hpp"
#include "stalls/sample/futexes.hpp"

namespace lockfilter::stalls::sample {

/// Answers the attributor's questions from the running kernel.
class LiveKernel : public KernelFacts {
 public:
  explicit LiveKernel(const LiveMachine& machine);
  /// A copy that has forgotten all that can change, and keeps the names that take long to find.
  std::shared_ptr<LiveKernel> renewed() const;

  bool is_realtime() const override { return is_realtime_; }
  const kallsyms::Functions& functions() override { return symbols_.known(); }
  std::string function_at(Address address) override;
  std::string slab_cache_at(Address address) override { return objects_.slab_cache_at(address); }
  std::string cgroup_path(std::uint64_t id) override { return cgroups_.path_of(id); }
  kernel::NamedLock name(kernel::LockId lock) override { return static_locks_->name(lock); }
  ObjectPtr object_around(const kernel::WaiterSample& waiter_sample, ObjectPtr before) override;
  CauseObjects name(const lf_cause_objects& objects) override;
  std::string container_of(const std::string& cgroup) override;
  std::vector<std::string> user_stack(std::uint32_t number) override {
    return user_stacks_.frames_of(number);
  }
  std::string user_function(std::uint32_t number) override { return user_stacks_.function_of(number); }
  std::uint32_t unwind(const lf_user_context& context, std::vector<Address>* places) override {
    return user_stacks_.number_of(context, places);
  }
  Address variable_in(const lf_user_context& context, const std::string& name) override;
  std::vector<std::string> constants_in(const lf_user_context& context,
                                        const std::vector<Address>& addresses) override;

  /// Whether a process of the target runs Go. If so, that is a warning.
  bool check_for_go(std::uint32_t pid, std::uint64_t started);
  std::vector<std::string> warnings();

  UserStacks& user_stacks() { return user_stacks_; }
  void list_static_locks() { static_locks_->list_now(); }
  kernel::ObjectNames& object_names() { return objects_.names(); }
  std::vector<FutexVerdict> take_futex_verdicts() { return futexes_.take_verdicts(); }

 private:
  LiveKernel(const LiveMachine& machine, std::shared_ptr<kernel::LockNames> static_locks);

  const LiveMachine& machine_;
  bool is_realtime_;
  std::shared_ptr<kernel::LockNames> static_locks_;
  kernel::Symbols symbols_;
  kernel::Cgroups cgroups_;
  kernel::Objects objects_;
  UserStacks user_stacks_{machine_};
  ProcessVariables variables_{machine_.user_memory()};
  Futexes futexes_{machine_, user_stacks_, variables_};
  std::map<std::pair<std::uint32_t, std::uint64_t>, bool> runs_go_;
  std::vector<std::string> go_processes_;
  std::optional<report::PodNames> pods_;
};

}  // namespace lockfilter::stalls::sample
