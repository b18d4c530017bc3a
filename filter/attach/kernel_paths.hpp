#pragma once

#include <optional>
#include <string>

#include "filter/attach/live_machine.hpp"
#include "kallsyms/struct_reader.hpp"

namespace lockfilter {

/// Spells out the kernel's own paths. Asking a file system would wait for its locks.
class KernelPaths {
 public:
  explicit KernelPaths(const LiveMachine& machine);

  /// From our root, or with no `mount` from that of the file system. Nothing if it is not below that root.
  std::optional<std::string> from_our_root(Address mount, Address dentry) const {
    return spell(mount, dentry, false);
  }
  /// The same, but one that is not below our root starts at the root of its mount namespace.
  std::optional<std::string> as_in_proc(Address mount, Address dentry) const {
    return spell(mount, dentry, true);
  }

  bool is_deleted(Address dentry) const;
  bool is_our_root(Address dentry) const { return dentry == root_dentry_; }
  Address root_of(Address mount) const { return structs_.read(mount, "mount", "mnt.mnt_root"); }

 private:
  std::optional<std::string> spell(Address mount, Address dentry, bool accepts_any_root) const;

  kallsyms::StructReader structs_;
  Address root_mount_, root_dentry_;
};

}  // namespace lockfilter
