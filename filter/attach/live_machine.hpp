#pragma once

#include <future>
#include <map>

#include "base/fd.hpp"
#include "filter/attach/bpf_support.hpp"
#include "filter/attach/live_memory.hpp"
#include "filter/compile/machine.hpp"
#include "kallsyms/functions.hpp"

namespace lockfilter {

class UserMemory;

/// The running kernel. To test fallbacks, LOCKFILTER_WITHOUT in the environment turns features off:
/// it lists any of hooks, variables and code, and members of structs such as wq_barrier.task.
class LiveMachine : public Machine {
 public:
  explicit LiveMachine(std::string system_map);
  /// Throws if `system_map` is given and wrong.
  static std::shared_ptr<const LiveMachine> open(const std::string& system_map);
  /// Throws unless `machine` is one.
  static const LiveMachine& from(const Machine& machine);

  std::optional<std::string> hook_refusal() const override;
  bool queues_spinlock_waiters() const override;
  std::optional<bool> is_fast_srcu(Address lock) const override;
  lf_pid_namespace pid_namespace() const override;
  Module module(const std::string& name) const override;
  Address mm_of(int pid) const override;
  Pinned pid_of(int pid) const override;
  std::uint64_t cgroup_id(const std::string& path) const override;
  SlabCache slab_cache(const std::string& name) const override;
  Address vmemmap() const override;
  /// Only where the direct map and the pages' descriptors are.
  const SlabCache& memory_layout() const;
  Pinned inode(const std::string& path, std::span<const __u32> hops) const override;
  const kallsyms::Types* module_types(const std::string& name) const override;
  Variable variable(int pid, const std::string& name) const override;
  std::vector<std::string> warnings() const override { return warnings_; }

  /// In the background, for a caller that will need them.
  void start_reading_symbols() const;
  /// Reads the kernel's symbols again, in the background, after modules have changed.
  void start_rereading_symbols() const;
  bool is_reading_symbols() const { return booted_symbols_.valid(); }
  bool has_new_symbols() const;
  /// Nothing that was made from the old symbols or from a module's types may be used after this.
  void use_new_symbols() const;
  /// Empty if the kernel hides its addresses.
  const kallsyms::Functions& functions() const;

  /// Whether a task can be preempted in the middle of a hook.
  bool is_preemptible() const;
  bool is_still_loaded(const Module& module) const;

  /// While the descriptor is open, the address of the process's mm cannot be reused.
  static Fd pin_mm(int pid);
  /// The kernel's private data for a descriptor of ours: an mm, or a perf event.
  Address object_behind(int fd) const;

  /// The same for the file itself.
  Address file_behind(int fd) const;

  const LiveMemory& memory() const;
  const UserMemory& user_memory() const;
  /// Null if BPF is not to be had.
  const LiveMemory* try_memory() const;
  /// The member at `path` of the struct at `object`.
  template <class T = Address>
  T read(Address object, std::string_view type, std::string_view path) const {
    const auto value = memory().value_at<T>(object + kernel().types().offset_of(type, path));
    if (!value)
      throw Error(ErrorKind::failure, "cannot read a struct " + std::string(type) + " of the kernel's");
    return *value;
  }
  /// The objects on the list at `head`, each linked by the member at `path`.
  std::vector<Address> list(Address head, std::string_view type, std::string_view path) const;

 protected:
  /// For a kernel that a test makes up.
  LiveMachine(kallsyms::KernelView::Sources sources, std::shared_ptr<const LiveMemory> memory)
      : Machine(std::move(sources)), memory_(std::move(memory)) {}

 private:
  kallsyms::SymbolTable read_symbols() const;

  std::string system_map_;
  mutable bool has_read_symbols_ = false;
  mutable std::future<kallsyms::SymbolTable> booted_symbols_;
  mutable std::optional<kallsyms::Functions> functions_;
  mutable std::shared_ptr<const LiveMemory> memory_;
  mutable std::shared_ptr<const UserMemory> user_memory_;
  mutable std::optional<std::optional<std::string>> hook_refusal_;
  mutable std::map<std::string, std::optional<kallsyms::Types>> module_types_;  ///< Nothing if it got stuck.
  mutable std::optional<SlabCache> memory_layout_;
  mutable std::vector<std::string> warnings_;
};

}  // namespace lockfilter
