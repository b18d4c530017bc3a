#include "kernel/object_names.hpp"

#include <arpa/inet.h>
#include <linux/magic.h>

#include <array>

#include "base/endpoints.hpp"
#include "base/text.hpp"

namespace lockfilter::kernel {
namespace {

using kallsyms::StructReader;

/// As ss and /proc/PID/fd show it.
std::string socket_at(Address sock, const StructReader& structs) {
  const auto family = structs.read<std::uint16_t>(sock, "sock_common", "skc_family");
  if (family != AF_INET && family != AF_INET6) {
    const Address file = structs.read(structs.read(sock, "sock", "sk_socket"), "socket", "file");
    const Address number = structs.read(structs.read(file, "file", "f_inode"), "inode", "i_ino");
    return number != 0 ? formatted("socket:[{}]", number) : "";
  }

  const auto endpoint = [&](std::string_view v4, std::string_view v6, std::uint16_t port) {
    const auto address = structs.read<in6_addr>(sock, "sock_common", family == AF_INET ? v4 : v6);
    return endpoint_text(family, &address, port);
  };
  const std::uint16_t peer_port = ntohs(structs.read<std::uint16_t>(sock, "sock_common", "skc_dport"));
  return formatted("{} {}{}", structs.text(structs.read(sock, "sock_common", "skc_prot"), "proto", "name"),
                   endpoint("skc_rcv_saddr", "skc_v6_rcv_saddr",
                            structs.read<std::uint16_t>(sock, "sock_common", "skc_num")),
                   peer_port != 0 ? " to " + endpoint("skc_daddr", "skc_v6_daddr", peer_port) : "");
}

std::string node_at(Address node, const StructReader& structs) {
  return formatted("node {}", structs.read<int>(node, "pglist_data", "node_id"));
}

}  // namespace

std::string ObjectNames::device_of(Address super_block) const {
  // btrfs may have several, and names its first.
  return now_.read(super_block, "super_block", "s_bdev") != 0 ||
                 now_.read(super_block, "super_block", "s_magic") == BTRFS_SUPER_MAGIC
             ? now_.text(super_block, "super_block", "s_id")
             : "";
}

Paths::Path ObjectNames::inode_at(Address inode, const StructReader& then) {
  const Address super_block = then.read(inode, "inode", "i_sb"), number = then.read(inode, "inode", "i_ino");
  const Address magic = now_.read(super_block, "super_block", "s_magic");
  if (magic == PIPEFS_MAGIC || magic == SOCKFS_MAGIC)
    return {formatted("{}:[{}]", magic == PIPEFS_MAGIC ? "pipe" : "socket", number)};
  if (magic == BDEVFS_MAGIC)
    return {disk_at(
        now_.read(now_.container_of(inode, "bdev_inode", "vfs_inode"), "bdev_inode", "bdev.bd_disk"))};

  // 7.3 has taken the link out of its union.
  const std::string_view link = now_.types.member("dentry", "d_alias") ? "d_alias" : "d_u.d_alias";
  const Address dentry = now_.container_of(now_.read(inode, "inode", "i_dentry.first"), "dentry", link);
  Paths::Path path = paths_.of_dentry(dentry);

  // Last, since the inode may go to another file at any moment.
  const bool is_still_it = now_.read(dentry, "dentry", "d_inode") == inode &&
                           now_.read(inode, "inode", "i_ino") == number &&
                           now_.read<std::uint32_t>(inode, "inode", "i_generation") ==
                               then.read<std::uint32_t>(inode, "inode", "i_generation");
  if (is_still_it && !path.text.empty()) return path;
  return {formatted("inode {} on {}", number, now_.text(super_block, "super_block", "s_id"))};
}

std::string ObjectNames::process_at(Address task) const {
  const Address leader = now_.read(task, "task_struct", "group_leader"),
                pid = now_.read(leader, "task_struct", "thread_pid");
  if (pid == 0) return {};
  const Address number = pid + now_.types.offset_of("pid", "numbers") +
                         pid_namespace_.level * now_.types.size_of(*now_.types.find_struct("upid"));
  const bool is_ours =
      pid_namespace_.address == 0 || (now_.read<unsigned>(pid, "pid", "level") >= pid_namespace_.level &&
                                      now_.read(number, "upid", "ns") == pid_namespace_.address);
  return formatted("{}[{}]", now_.text(leader, "task_struct", "comm"),
                   is_ours ? now_.read<int>(number, "upid", "nr") : 0);
}

std::string ObjectNames::lruvec_at(Address lruvec) {
  const Address node = now_.read(lruvec, "lruvec", "pgdat");
  if (now_.container_of(lruvec, "pglist_data", "__lruvec") == node) return node_at(node, now_);
  const Address owner =
      now_.read(now_.container_of(lruvec, "mem_cgroup_per_node", "lruvec"), "mem_cgroup_per_node", "memcg");
  return limits_.path_of(now_.read(owner, "mem_cgroup", "css.cgroup"));
}

Paths::Path ObjectNames::name_of(std::string_view type, Address object, const StructReader& then) {
  if (object == 0) return {};
  if (type == "struct inode") return inode_at(object, then);
  if (type == "struct super_block") return paths_.of_super_block(object);
  if (type == "struct dentry") {
    const Address inode = then.read(object, "dentry", "d_inode");
    Paths::Path path = paths_.of_dentry(object);
    const bool is_still_it =
        now_.read(object, "dentry", "d_name.hash_len") == then.read(object, "dentry", "d_name.hash_len");
    if (!is_still_it) return {};
    return path.text.empty() && inode != 0 ? inode_at(inode, then) : path;
  }
  if (type == "struct kernfs_root") {
    const auto mounted =
        machine_.list(object + now_.types.offset_of("kernfs_root", "supers"), "kernfs_super_info", "node");
    for (const Address each : mounted) {
      if (auto path = paths_.of_super_block(now_.read(each, "kernfs_super_info", "sb")); path.is_reachable)
        return path;
    }
    return {};
  }
  if (type == "struct gendisk") return {disk_at(object)};
  if (type == "struct net_device") return {then.text(object, "net_device", "name")};
  if (type == "struct sock") return {socket_at(object, then)};
  if (type == "struct task_struct") return {process_at(object)};
  if (type == "struct rq") return {formatted("CPU {}", now_.read<int>(object, "rq", "cpu"))};
  if (type == "struct lruvec") return {lruvec_at(object)};
  if (type != "struct zone") return {};
  return {formatted("{} zone {}", node_at(now_.read(object, "zone", "zone_pgdat"), now_),
                    machine_.memory().text_at(now_.read(object, "zone", "name")))};
}

}  // namespace lockfilter::kernel
