#include "kernel/paths.hpp"

#include <algorithm>
#include <climits>

#include "base/text.hpp"

namespace lockfilter::kernel {

Paths::Paths(const LiveMachine& machine)
    : machine_(machine),
      structs_{machine.kernel().types(), machine.memory()},
      paths_(machine),
      namespace_(structs_.read(structs_.read(machine.memory().current_task(), "task_struct", "nsproxy"),
                               "nsproxy", "mnt_ns")) {}

const std::vector<Address>& Paths::mounts_of(Address super_block) {
  constexpr std::size_t max_mounts = 1 << 16, max_tried = 64;
  const auto now = std::chrono::steady_clock::now();
  std::erase_if(mounts_,
                [now](const auto& entry) { return now - entry.second.listed > std::chrono::seconds{1}; });
  const auto [entry, is_new] = mounts_.try_emplace(super_block, Mounts{now});
  std::vector<Address>& mounts = entry->second.ours;
  if (!is_new) return mounts;

  // In 7.3 they are a chain of pointers, and in 6.12 a list.
  if (structs_.types.member("mount", "mnt_next_for_sb")) {
    for (Address mount = structs_.read(super_block, "super_block", "s_mounts");
         mount != 0 && mounts.size() < max_mounts; mount = structs_.read(mount, "mount", "mnt_next_for_sb"))
      mounts.push_back(mount);
  } else if (structs_.types.member("mount", "mnt_instance")) {
    mounts = machine_.list(super_block + structs_.types.offset_of("super_block", "s_mounts"), "mount",
                           "mnt_instance");
  }
  std::erase_if(mounts,
                [this](Address mount) { return structs_.read(mount, "mount", "mnt_ns") != namespace_; });

  // A mount of the whole file system leads to every file in it.
  const Address root = structs_.read(super_block, "super_block", "s_root");
  std::stable_partition(mounts.begin(), mounts.end(),
                        [&](Address mount) { return paths_.root_of(mount) == root; });
  mounts.resize(std::min(mounts.size(), max_tried));
  return mounts;
}

/// Whether another mount hides it, or one of the folders that lead to it within this mount.
bool Paths::is_covered(Address mount, Address dentry) const {
  std::vector<Address> points;
  for (const Address child :
       machine_.list(mount + structs_.types.offset_of("mount", "mnt_mounts"), "mount", "mnt_child"))
    points.push_back(structs_.read(child, "mount", "mnt_mountpoint"));
  for (int steps = 0; steps < PATH_MAX && !points.empty() && !paths_.is_our_root(dentry); ++steps) {
    if (std::ranges::count(points, dentry) > 0) return true;
    if (dentry == paths_.root_of(mount)) break;
    dentry = structs_.read(dentry, "dentry", "d_parent");
  }
  return false;
}

/// Bind mounts give a file several paths. One through a mount of the whole file system goes first. A `dentry`
/// of 0 stands for each mount's root.
std::optional<std::string> Paths::shortest_path(Address super_block, Address dentry) {
  const Address root = structs_.read(super_block, "super_block", "s_root");
  std::optional<std::string> shortest;
  bool is_whole = false;
  for (const Address mount : mounts_of(super_block)) {
    if (is_whole && paths_.root_of(mount) != root) break;
    const Address leaf = dentry != 0 ? dentry : paths_.root_of(mount);
    auto path = paths_.from_our_root(mount, leaf);
    if (!path || (shortest && shortest->size() <= path->size()) || is_covered(mount, leaf)) continue;
    shortest = std::move(path);
    is_whole = paths_.root_of(mount) == root;
  }
  return shortest;
}

Paths::Path Paths::of_dentry(Address dentry) {
  const Address super_block = structs_.read(dentry, "dentry", "d_sb");
  const bool has_parent = structs_.read(dentry, "dentry", "d_parent") != dentry;
  const bool is_deleted = paths_.is_deleted(dentry);
  const std::string_view suffix = is_deleted ? " (deleted)" : "";
  if (super_block == 0 || (!has_parent && dentry != structs_.read(super_block, "super_block", "s_root")))
    return {};

  if (const auto path = shortest_path(super_block, dentry))
    return {formatted("{}{}", *path, suffix), !is_deleted};
  const auto path = paths_.from_our_root(0, dentry);
  return {path ? formatted("{} on {}{}", *path, structs_.text(super_block, "super_block", "s_id"), suffix)
               : ""};
}

Paths::Path Paths::of_super_block(Address super_block) {
  if (auto path = shortest_path(super_block, 0)) return {std::move(*path), true};
  return {structs_.text(super_block, "super_block", "s_id")};
}

}  // namespace lockfilter::kernel
