#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "bpf/abi/machine.h"
#include "kallsyms/kernel_view.hpp"

namespace lockfilter {

using kallsyms::Address;

/// All that the compiler asks about the kernel that a filter is for. The defaults suit a kernel that is
/// known only by its files.
class Machine {
 public:
  struct Module {
    Address node_pointer = 0;  ///< See lf_location.
    std::uint64_t id = 0;
  };
  struct SlabCache {
    Address address = 0;
    Address direct_map = 0;
    Address vmemmap = 0;
    std::string merged_as;                ///< If it is shared with other caches, the name that they go by.
    std::uint32_t first = 0, stride = 0;  ///< Where a slab's first object starts, and how far apart they are.
  };

  struct Pinned {
    Address address = 0;
    std::shared_ptr<const void> pin;  ///< While this lives, so does what is at the address.
  };

  explicit Machine(kallsyms::KernelView::Sources sources) : kernel_(std::move(sources)) {}
  virtual ~Machine() = default;

  const kallsyms::KernelView& kernel() const { return kernel_; }

  /// Why function hooks do not work, if that is known to be so.
  virtual std::optional<std::string> hook_refusal() const { return std::nullopt; }
  /// Whether a task that spins surely shows in the lock's word. A guest may use test-and-set instead.
  virtual bool queues_spinlock_waiters() const { return false; }
  /// Nothing if that is not known.
  virtual std::optional<bool> is_fast_srcu(Address /*lock*/) const { return std::nullopt; }
  virtual lf_pid_namespace pid_namespace() const { return {}; }
  virtual Module module(const std::string& /*name*/) const { return {}; }
  virtual Address mm_of(int pid) const { throw needs_running_kernel("process " + std::to_string(pid)); }
  /// The struct pid of a process that has an address space.
  virtual Pinned pid_of(int pid) const { throw needs_running_kernel("process " + std::to_string(pid)); }
  virtual std::uint64_t cgroup_id(const std::string& path) const {
    throw needs_running_kernel("cgroup " + path);
  }
  virtual SlabCache slab_cache(const std::string& name) const {
    throw needs_running_kernel("slab cache " + name);
  }
  virtual Address vmemmap() const { throw needs_running_kernel("a page's descriptor"); }
  /// A file's inode, or what the pointers at `hops` lead to from there.
  virtual Pinned inode(const std::string& path, std::span<const __u32> /*hops*/) const {
    throw needs_running_kernel("the inode of " + path);
  }
  struct Variable {
    Address address = 0;
    std::uint64_t size = 0;
  };
  /// One of a process's program or libraries.
  virtual Variable variable(int pid, const std::string& /*name*/) const {
    throw needs_running_kernel("process " + std::to_string(pid));
  }
  /// The kernel's types with those of a module, or null if that is not loaded.
  virtual const kallsyms::Types* module_types(const std::string& /*name*/) const { return nullptr; }

  /// What came up while reading the kernel.
  virtual std::vector<std::string> warnings() const { return {}; }

 private:
  static Error needs_running_kernel(const std::string& what) {
    return {ErrorKind::usage, what + " can only be found on the running kernel",
            "leave out --kallsyms, --btf and --vmlinux"};
  }

  kallsyms::KernelView kernel_;
};

}  // namespace lockfilter
