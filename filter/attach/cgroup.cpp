#include "filter/attach/cgroup.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <mntent.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <algorithm>
#include <array>
#include <climits>
#include <memory>

#include "base/errors.hpp"
#include "base/file.hpp"

namespace lockfilter {
namespace {

std::string cgroup_root() {
  const std::unique_ptr<FILE, int (*)(FILE*)> mounts{::setmntent("/proc/self/mounts", "re"), ::endmntent};
  mntent mount{};
  std::array<char, 4096> strings;
  while (mounts && ::getmntent_r(mounts.get(), &mount, strings.data(), strings.size()) != nullptr) {
    if (std::string_view(mount.mnt_type) == "cgroup2") return mount.mnt_dir;
  }
  throw unsupported_error("cgroup v2 is not mounted", "select by pid, uid or comm instead");
}

bool is_cgroup(const std::string& folder) {
  struct statfs filesystem {};
  return ::statfs((folder + "/.").c_str(), &filesystem) == 0 && filesystem.f_type == CGROUP2_SUPER_MAGIC;
}

std::string cgroup_folder(const std::string& path) {
  const std::string root = cgroup_root();
  std::string folder = formatted("{}{}{}", root, path.starts_with('/') ? "" : "/", path);
  if (is_cgroup(folder)) return folder;
  if (path.starts_with(root) && is_cgroup(path)) return path;
  throw usage_error(formatted("there is no cgroup {} under {}", path, root),
                    "the line of /proc/PID/cgroup that starts with 0:: has a process's");
}

/// Finds a cgroup without BPF. That serves callers who lack the privilege, and tells why a path is wrong.
std::uint64_t find_in_cgroupfs(const std::string& path) {
  struct stat status {};
  if (::stat(cgroup_folder(path).c_str(), &status) != 0) throw errno_error("cannot inspect cgroup {}", path);
  return status.st_ino;
}

constexpr std::string_view usual_mounts[] = {"/sys/fs/cgroup", "/sys/fs/cgroup/unified"};

/// The cgroup that is mounted in the usual place, or else the root of our namespace.
Address find_root(const LiveMachine& machine) {
  for (const std::string_view mount : usual_mounts) {
    const Fd folder = try_open(std::string(mount), O_PATH);
    struct statfs filesystem {};
    if (!folder || ::fstatfs(folder.get(), &filesystem) != 0 || filesystem.f_type != CGROUP2_SUPER_MAGIC)
      continue;
    const Address inode = machine.read(machine.file_behind(folder.get()), "file", "f_inode");
    return machine.read(machine.read(inode, "inode", "i_private"), "kernfs_node", "priv");
  }
  const Address namespaces = machine.read(machine.memory().current_task(), "task_struct", "nsproxy");
  const Address set =
      machine.read(machine.read(namespaces, "nsproxy", "cgroup_ns"), "cgroup_namespace", "root_cset");
  return machine.read(set, "css_set", "dfl_cgrp");
}

}  // namespace

/// `path` is from the root of cgroup v2, or is the cgroup's folder.
std::uint64_t LiveMachine::cgroup_id(const std::string& path) const {
  if (try_memory() && kernel().try_types()) {
    const CgroupTree tree(*this);
    if (const std::uint64_t id = tree.id_at(path)) return id;
    for (const std::string_view mount : usual_mounts) {
      const bool is_below = (path + "/").starts_with(formatted("{}/", mount));
      if (const std::uint64_t id = is_below ? tree.id_at(path.substr(mount.size())) : 0) return id;
    }
  }
  return find_in_cgroupfs(path);
}

CgroupTree::CgroupTree(const LiveMachine& machine)
    : machine_(machine),
      parent_offset_(machine.kernel().types().offset_of("cgroup", "self.parent")),
      children_offset_(machine.kernel().types().offset_of("cgroup", "self.children")),
      node_offset_(machine.kernel().types().offset_of("cgroup", "kn")),
      name_offset_(machine.kernel().types().offset_of("kernfs_node", "name")),
      id_offset_(machine.kernel().types().offset_of("kernfs_node", "id")),
      root_(find_root(machine)) {}

// A cgroup starts with its own state, so a pointer to that is one to it.
Address CgroupTree::parent_of(Address cgroup) const { return word_at(cgroup + parent_offset_); }

std::string CgroupTree::name_of(Address cgroup) const {
  return machine_.memory().text_at(word_at(word_at(cgroup + node_offset_) + name_offset_));
}

std::uint64_t CgroupTree::id_of(Address cgroup) const {
  return word_at(word_at(cgroup + node_offset_) + id_offset_);
}

std::vector<Address> CgroupTree::children_of(Address cgroup) const {
  std::vector<Address> children = machine_.list(cgroup + children_offset_, "cgroup", "self.sibling");
  std::erase_if(children, [&](Address child) { return parent_of(child) != cgroup; });
  return children;
}

std::uint64_t CgroupTree::id_at(std::string_view path) const {
  const Address flags_offset = machine_.kernel().types().offset_of("cgroup", "self.flags");
  constexpr Address css_online = 1 << 1;
  Address cgroup = root_;
  for (const std::string_view name : split(path, '/')) {
    // A removed cgroup stays on the list for as long as anything is charged to it.
    const std::vector<Address> children = children_of(cgroup);
    const auto child = std::ranges::find_if(children, [&](Address other) {
      return (word_at(other + flags_offset) & css_online) != 0 && name_of(other) == name;
    });
    cgroup = name == ".." ? parent_of(cgroup) : child != children.end() ? *child : 0;
    if (cgroup == 0) return 0;
  }
  return id_of(cgroup);
}

void CgroupTree::list_into(std::unordered_map<std::uint64_t, std::string>& paths) const {
  std::string path;
  for (Address cgroup = root_, listed = 0; cgroup != 0 && path.size() < PATH_MAX; path += "/..") {
    list_below(cgroup, path, listed, paths);
    listed = std::exchange(cgroup, parent_of(cgroup));
  }
}

void CgroupTree::list_below(Address cgroup, const std::string& path, Address except,
                            std::unordered_map<std::uint64_t, std::string>& paths) const {
  paths[id_of(cgroup)] = path.empty() ? "/" : path;
  if (path.size() >= PATH_MAX) return;
  for (const Address child : children_of(cgroup)) {
    if (child != except) list_below(child, formatted("{}/{}", path, name_of(child)), 0, paths);
  }
}

}  // namespace lockfilter
