#pragma once

#include <memory>
#include <string>
#include <vector>

#include "lockfilter/lock.hpp"

namespace lockfilter {

class Machine;

/// Copies of another kernel's files. Any one will do for the filters that need no more.
struct KernelFiles {
  std::string kallsyms;  ///< Its /proc/kallsyms or System.map.
  std::string btf;       ///< Its /sys/kernel/btf/vmlinux.
  std::string vmlinux;   ///< Stands in for both, and has the code that tells the kinds of locks.
};

struct LockList {
  std::vector<Lock> locks;
  std::vector<std::string> warnings;
};

/// A kernel to compile filters for. It reads what it needs when first asked, and remembers it, so take
/// a new one after loading a module. It and what is made from it belong to one thread at a time.
class Kernel {
 public:
  /// `system_map` is this kernel's System.map or vmlinux. Only kernels without CONFIG_KALLSYMS_ALL
  /// need one, and the usual places are searched.
  static Kernel running(const std::string& system_map = {});
  /// Needs no privilege. What is compiled for it can be shown, but not loaded.
  static Kernel from_files(const KernelFiles& files);

  /// The static locks whose names match `glob`.
  LockList locks(const std::string& glob = "*") const;

 private:
  friend struct Internals;
  explicit Kernel(std::shared_ptr<const Machine> machine) : machine_(std::move(machine)) {}

  std::shared_ptr<const Machine> machine_;
};

}  // namespace lockfilter
