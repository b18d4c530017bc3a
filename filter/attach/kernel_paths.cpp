#include "filter/attach/kernel_paths.hpp"

#include <climits>
#include <utility>

namespace lockfilter {

KernelPaths::KernelPaths(const LiveMachine& machine) : structs_{machine.kernel().types(), machine.memory()} {
  const Address fs = structs_.read(machine.memory().current_task(), "task_struct", "fs");
  root_mount_ = structs_.container_of(structs_.read(fs, "fs_struct", "root.mnt"), "mount", "mnt");
  root_dentry_ = structs_.read(fs, "fs_struct", "root.dentry");
}

bool KernelPaths::is_deleted(Address dentry) const {
  return structs_.read(dentry, "dentry", "d_parent") != dentry &&
         structs_.read(dentry, "dentry", "d_hash.pprev") == 0;
}

std::optional<std::string> KernelPaths::spell(Address mount, Address dentry, bool accepts_any_root) const {
  std::string path;
  const auto whole = [&] { return path.empty() ? "/" : path; };
  for (int steps = 0; steps < PATH_MAX && path.size() < PATH_MAX; ++steps) {
    const Address parent = structs_.read(dentry, "dentry", "d_parent");
    if (parent == 0) break;
    if (mount == 0 ? parent == dentry : mount == root_mount_ && dentry == root_dentry_) return whole();
    if (mount != 0 && dentry == root_of(mount)) {
      const Address outer = structs_.read(mount, "mount", "mnt_parent");
      if (outer == mount && accepts_any_root) return whole();
      if (outer == mount || outer == 0) break;
      dentry = structs_.read(std::exchange(mount, outer), "mount", "mnt_mountpoint");
      continue;
    }
    const auto length = structs_.read<std::uint32_t>(dentry, "dentry", "d_name.len");
    if (parent == dentry || length > PATH_MAX) break;
    path.insert(0, "/" + structs_.text_at(structs_.read(dentry, "dentry", "d_name.name"), length));
    dentry = parent;
  }
  return std::nullopt;
}

}  // namespace lockfilter
