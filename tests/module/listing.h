// SPDX-License-Identifier: MIT OR GPL-2.0
// /proc/truth_locks lists the locks of the reader's process and open files, and of the inodes of those files'
// file systems, as the compiler places them. Each line has an address, a class, and a descriptor or -1.
#pragma once

#include <linux/memcontrol.h>
#include <linux/pipe_fs_i.h>
#include <linux/seq_file.h>
#include <net/af_unix.h>

#include "operations.h"

#define LIST(type, object, member) \
  seq_printf(out, "%px " #type "::" #member " %d\n", &((struct type*)(object))->member, descriptor)

static void list_inode(struct seq_file* out, struct inode* inode, int descriptor) {
  LIST(inode, inode, i_rwsem);
  LIST(inode, inode, i_lock);
  LIST(address_space, &inode->i_data, i_mmap_rwsem);
  LIST(address_space, &inode->i_data, invalidate_lock);
  LIST(address_space, &inode->i_data, i_pages.xa_lock);
}

static void list_file_system(struct seq_file* out, struct super_block* super_block, int descriptor) {
  struct inode* inode;
  LIST(super_block, super_block, s_umount);
  LIST(super_block, super_block, s_vfs_rename_mutex);
  LIST(super_block, super_block, s_inode_list_lock);
  LIST(super_block, super_block, s_writers.rw_sem[1]);
  spin_lock(&super_block->s_inode_list_lock);
  list_for_each_entry(inode, &super_block->s_inodes, i_sb_list) list_inode(out, inode, -1);
  spin_unlock(&super_block->s_inode_list_lock);
}

static void list_file(struct seq_file* out, struct file* file, int descriptor) {
  struct inode* inode = file_inode(file);
  const struct socket* socket = sock_from_file(file);
  LIST(file, file, f_lock);
  if (socket) {
    LIST(sock, socket->sk, sk_lock.slock);
    LIST(sock, socket->sk, sk_callback_lock);
    if (socket->sk->sk_family == AF_UNIX) LIST(unix_sock, socket->sk, iolock);
  } else if (S_ISFIFO(inode->i_mode)) {
    LIST(pipe_inode_info, file->private_data, mutex);
  } else if (S_ISREG(inode->i_mode) || S_ISDIR(inode->i_mode)) {
    LIST(file, file, f_pos_lock);
    LIST(dentry, file->f_path.dentry, d_lockref.lock);
    list_inode(out, inode, descriptor);
    if (file->f_path.dentry == inode->i_sb->s_root) list_file_system(out, inode->i_sb, descriptor);
  }
}

static int list_locks(struct seq_file* out, void* unused __always_unused) {
  const unsigned long stack = current->mm->start_stack;
  int descriptor = -1;
  LIST(mm_struct, current->mm, mmap_lock);
  LIST(mm_struct, current->mm, page_table_lock);
  LIST(signal_struct, current->signal, exec_update_lock);
  LIST(sighand_struct, current->sighand, siglock);
  LIST(files_struct, current->files, file_lock);
  LIST(task_struct, current, alloc_lock);
  LIST(zone, &NODE_DATA(0)->node_zones[ZONE_DMA32], lock);
  LIST(lruvec, &mem_cgroup_from_task(current)->nodeinfo[0]->lruvec, lru_lock);
  seq_printf(out, "%px ptl -1\n", pte_lockptr(current->mm, pmd_off(current->mm, stack)));
  seq_printf(out, "%px unknown -1\n", &object->mutex);

  for (descriptor = 3; descriptor < files_fdtable(current->files)->max_fds; descriptor++) {
    struct file* file = fget(descriptor);
    if (!file) continue;
    if (file != out->file) list_file(out, file, descriptor);
    fput(file);
  }
  return 0;
}
