#include "kernel/members.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace lockfilter::kernel {

const Reader user_memory_reader{
    "the mutexes and stacks of processes",
    "task_struct.mm mm_struct.pgd mm_struct.exe_file mm_struct.context.vdso "
    "mm_struct.mm_mt.ma_root|mm_struct.mmap maple_range_64.slot|vm_area_struct.vm_next "
    "maple_range_64.pivot|vm_area_struct.vm_next maple_arange_64.slot|vm_area_struct.vm_next "
    "maple_arange_64.pivot|vm_area_struct.vm_next "
    "mm_struct.mmap_lock.count|mm_struct.mmap_lock.rwbase.rtmutex.owner vm_area_struct.vm_flags "
    "vm_area_struct.vm_start vm_area_struct.vm_end vm_area_struct.vm_pgoff vm_area_struct.vm_file "
    "vm_area_struct.vm_mm file.f_inode file.f_path.mnt file.f_path.dentry mount.mnt mount.mnt_ns dentry.d_sb "
    "dentry.d_inode dentry.d_name.name dentry.d_name.len inode.i_sb inode.i_ino inode.i_generation "
    "super_block.s_magic super_block.s_dev"};

const Reader paths_reader{
    "the paths of files",
    "task_struct.fs fs_struct.root.mnt fs_struct.root.dentry mount.mnt mount.mnt.mnt_root mount.mnt_parent "
    "mount.mnt_mountpoint dentry.d_parent dentry.d_hash.pprev dentry.d_name.len dentry.d_name.name "
    "dentry.d_alias|dentry.d_u.d_alias inode.i_dentry.first mount.mnt_next_for_sb|mount.mnt_instance "
    "dentry.d_sb mount.mnt_child mount.mnt_mounts mount.mnt_ns nsproxy.mnt_ns task_struct.nsproxy "
    "super_block.s_id super_block.s_mounts super_block.s_root"};

const Reader objects_reader{
    "the objects that locks are in",
    "task_struct.tgid task_struct.group_leader task_struct.start_time task_struct.comm "
    "task_struct.thread_pid "
    "pid.level pid.numbers upid.nr upid.ns ?mm_struct.owner ?mm_struct.vma_writer_wait "
    "inode.i_ino inode.i_generation inode.i_sb ?inode.i_flctx dentry.d_name.hash_len dentry.d_inode "
    "file.f_inode "
    "super_block.s_dev super_block.s_magic super_block.s_bdev folio.mapping address_space.host "
    "kernfs_root.supers kernfs_super_info.node kernfs_super_info.sb "
    "gendisk.diskseq gendisk.disk_name bdev_inode.vfs_inode bdev_inode.bdev.bd_disk "
    "net_device.ifindex net_device.name sock.sk_socket sock.sk_lock.owned socket.file "
    "socket_alloc.vfs_inode.i_ino proto.name sock_common.skc_family sock_common.skc_prot sock_common.skc_num "
    "sock_common.skc_dport ?rq.cpu zone.name zone.zone_pgdat pglist_data.node_id pglist_data.__lruvec "
    "?lruvec.pgdat ?mem_cgroup_per_node.lruvec ?mem_cgroup_per_node.memcg ?mem_cgroup.css.cgroup"};

const kallsyms::Types* types_for(const Reader& reader, const LiveMachine& machine) {
  const kallsyms::Types& own = machine.kernel().types();
  return reader.module.empty() || own.find_struct(reader.module_struct)
             ? &own
             : machine.module_types(std::string(reader.module));
}

std::optional<std::string> lack_of(const Reader& reader, const kallsyms::Types& types) {
  const auto parts_of = [](std::string_view member) {
    return std::pair(member.substr(0, member.find('.')), member.substr(member.find('.') + 1));
  };
  const auto exists = [&](std::string_view member) {
    return types.member(parts_of(member).first, parts_of(member).second).has_value();
  };
  for (const std::string_view wanted : split(reader.members, ' ')) {
    const std::vector<std::string_view> choices = split(wanted, '|');
    if (wanted.starts_with('?') || std::ranges::any_of(choices, exists)) continue;
    const auto [type, path] = parts_of(choices.front());
    return formatted("this kernel's struct {} has no member {}", type, path);
  }
  return std::nullopt;
}

std::string warning_about(const Reader& reader, const std::string& lack) {
  return formatted("{} cannot be followed: {}; a newer lockfilter may know this kernel", reader.subject,
                   lack);
}

std::vector<std::string> warnings_about(std::span<const Reader* const> readers, const LiveMachine& machine) {
  std::vector<std::string> warnings;
  for (const Reader* reader : readers) {
    const kallsyms::Types* types = types_for(*reader, machine);
    if (const auto lack = types ? lack_of(*reader, *types) : std::nullopt)
      warnings.push_back(warning_about(*reader, *lack));
  }
  return warnings;
}

}  // namespace lockfilter::kernel
