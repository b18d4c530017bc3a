#include "session/members.hpp"

#include <algorithm>

#include "base/text.hpp"

namespace lockfilter::session {

std::span<const Reader> all_readers() {
  static const std::string wait_queues =
      "wait_queue_entry.private wait_queue_entry.func wait_queue_entry.entry wait_queue_entry.entry.next "
      "wait_queue_head.head list_head.next list_head.prev wait_page_queue.wait wait_page_queue.folio ";
  static const std::string open_files = "task_struct.files files_struct.fdt fdtable.max_fds fdtable.fd ";
  static const std::vector<Reader> readers{
      {"locks", "waits for the kernel's locks",
       "task_struct.stack mm_struct.mmap_lock percpu_rw_semaphore.writer.task percpu_rw_semaphore.block "
       "percpu_rw_semaphore.waiters.head wait_queue_entry.private semaphore_waiter.task "
       "semaphore_waiter.list "
       "semaphore.wait_list|semaphore.first_waiter mutex.wait_list|mutex.first_waiter|mutex.rtmutex "
       "mutex.owner|mutex.rtmutex mutex_waiter.task|mutex.rtmutex mutex_waiter.list|mutex.rtmutex "
       "rw_semaphore.wait_list|rw_semaphore.first_waiter|rw_semaphore.rwbase "
       "rw_semaphore.count|rw_semaphore.rwbase "
       "rw_semaphore.owner|rw_semaphore.rwbase rwsem_waiter.task|rw_semaphore.rwbase "
       "rwsem_waiter.list|rw_semaphore.rwbase task_struct.pi_blocked_on rt_mutex_waiter.lock "
       "?semaphore.last_holder ?xfs_buf.b_flags"},
      {"unreported", "waits for futexes, file locks, sockets and VMAs",
       open_files +
           "vm_area_struct.vm_mm task_struct.tgid "
           "file_lock_core.flc_owner|file_lock.fl_owner file_lock_core.flc_blocker|file_lock.fl_blocker "
           "file_lock_core.flc_pid|file_lock.fl_pid file_lock_core.flc_list|file_lock.fl_list"},
      {"fuse", "waits for FUSE servers",
       wait_queues + open_files +
           "folio.mapping address_space.host inode.i_sb inode.i_rdev file.f_inode file.private_data "
           "super_block.s_magic super_block.s_fs_info fuse_req.waitq fuse_req.in.h.opcode "
           "fuse_req.fm|fuse_req.chan "
           "fuse_mount.sb fuse_mount.fc fuse_mount.fc_entry fuse_conn.mounts.next fuse_dev.fc|fuse_dev.chan "
           "fuse_dev.fc|fuse_conn.chan fuse_dev.fc|fuse_chan.conn",
       "fuse", "fuse_req"},
      {"lookup", "waits for lookups of names",
       "dentry.d_parent dentry.d_name.name dentry.d_sb dentry.d_inode super_block.s_root "
       "dentry.d_u.d_in_lookup_hash.pprev|dentry.d_in_lookup_hash.pprev"},
      {"journal", "waits for ext4's journal",
       wait_queues +
           "journal_s.j_wait_done_commit journal_s.j_wait_transaction_locked journal_s.j_wait_updates "
           "journal_s.j_wait_reserved journal_s.j_superblock journal_s.j_sb_buffer journal_s.j_fs_dev "
           "journal_s.j_task "
           "journal_s.j_barrier.owner|journal_s.j_barrier.rtmutex.owner buffer_head.b_data "
           "task_struct.journal_info "
           "jbd2_journal_handle.h_transaction transaction_s.t_journal",
       "jbd2", "journal_s"},
      {"work", "waits for work items",
       "wq_barrier.work.func wq_barrier.work.entry wq_barrier.work.data wq_barrier.task "
       "task_struct.worker_private "
       "kthread.data worker.task worker.current_work worker.current_pwq worker.current_func worker.scheduled "
       "list_head.prev work_struct.entry work_struct.func pool_workqueue.wq workqueue_struct.first_flusher "
       "workqueue_struct.name"},
      {"rcu", "waits for grace periods",
       "rcu_node.gp_tasks rcu_node.exp_tasks rcu_node.qsmask rcu_node.expmask rcu_data.mynode "
       "rcu_data.grpmask "
       "rq.curr rq.idle ?task_struct.rcu_blocked_node"},
      {"vfork", "waits for children of vfork", "task_struct.vfork_done"},
      {"storage", "waits for folios, buffers and disks",
       wait_queues +
           "wait_bit_queue_entry.wq_entry wait_bit_queue_entry.key.flags wait_page_queue.bit_nr "
           "buffer_head.b_state "
           "buffer_head.b_bdev buffer_head.b_this_page block_device.bd_disk block_device.bd_queue "
           "gendisk.part0 "
           "gendisk.queue gendisk.private_data super_block.s_bdev request_queue.disk bio.bi_bdev "
           "bio.bi_private "
           "bio.bi_io_vec bio_vec.bv_page folio.mapping address_space.host inode.i_sb bdev_inode.vfs_inode "
           "?mapped_device.disk ?mapped_device.flags"},
      {"user_memory", "the mutexes and stacks of processes",
       "task_struct.mm mm_struct.pgd mm_struct.exe_file mm_struct.context.vdso "
       "mm_struct.mm_mt.ma_root|mm_struct.mmap "
       "maple_range_64.slot|vm_area_struct.vm_next maple_range_64.pivot|vm_area_struct.vm_next "
       "maple_arange_64.slot|vm_area_struct.vm_next maple_arange_64.pivot|vm_area_struct.vm_next "
       "mm_struct.mmap_lock.count|mm_struct.mmap_lock.rwbase.rtmutex.owner vm_area_struct.vm_flags "
       "vm_area_struct.vm_start vm_area_struct.vm_end vm_area_struct.vm_pgoff vm_area_struct.vm_file "
       "vm_area_struct.vm_mm file.f_inode file.f_path.mnt file.f_path.dentry mount.mnt mount.mnt_ns "
       "dentry.d_sb "
       "dentry.d_inode dentry.d_name.name dentry.d_name.len inode.i_sb inode.i_ino inode.i_generation "
       "super_block.s_magic super_block.s_dev"},
      {"kernel_paths", "the paths of files",
       "task_struct.fs fs_struct.root.mnt fs_struct.root.dentry mount.mnt mount.mnt.mnt_root "
       "mount.mnt_parent "
       "mount.mnt_mountpoint dentry.d_parent dentry.d_hash.pprev dentry.d_name.len dentry.d_name.name "
       "dentry.d_alias|dentry.d_u.d_alias inode.i_dentry.first mount.mnt_next_for_sb|mount.mnt_instance"},
  };
  return readers;
}

const Reader& reader_named(std::string_view name) {
  return *std::ranges::find(all_readers(), name, &Reader::name);
}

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
    return concat("this kernel's struct ", type, " has no member ", path);
  }
  return std::nullopt;
}

std::string warning_about(const Reader& reader, const std::string& lack) {
  return concat(reader.subject, " cannot be followed: ", lack, "; a newer lockfilter may know this kernel");
}

}  // namespace lockfilter::session
