// SPDX-License-Identifier: MIT OR GPL-2.0
// Describes a task for a report: who it is, its stack, and what tells its operation and the cause of its
// delay.
#pragma once

#include "bpf/abi/blame.h"
#include "bpf/kernel/activity.h"
#include "bpf/kernel/throttles.h"
#include "bpf/track/target.h"
#include "bpf/track/unreported/sleeper.h"

__noinline int lf_identify(struct lf_task_id* id, __u64 task) {
  if (!id) return 0;
  id->cgroup = lf_cgroup_id_of(task);
  id->pid = lf_user_pid(task);
  id->tid = lf_user_tid(task);
  const __u64 leader = (__u64)LF_OF_TASK(task, group_leader);
  id->process_started = LF_OF_TASK(leader, start_time);
  id->started = LF_OF_TASK(task, start_time);
  bpf_probe_read_kernel_str(id->comm, sizeof id->comm, (void*)lf_comm_of(task));
  bpf_probe_read_kernel_str(id->process_comm, sizeof id->process_comm, (void*)lf_comm_of(leader));
  return 0;
}

LF_INLINE void lf_describe_peer(struct lf_cause_objects* objects, const struct socket* socket) {
  enum { FIRST_EPHEMERAL_PORT = 32768 };
  const struct sock_common* sock = BPF_CORE_READ(socket, sk);
  const __u16 family = BPF_CORE_READ(sock, skc_family),
              port = __builtin_bswap16(BPF_CORE_READ(sock, skc_dport));
  if ((family != LF_INET && family != LF_INET6) || port == 0) return;
  objects->peer_family = family;
  objects->peer_port = port < FIRST_EPHEMERAL_PORT ? port : 0;  // So that clients share one row.
  if (family == LF_INET) bpf_core_read(objects->peer_address, 4, &sock->skc_daddr);
  if (family == LF_INET6 && LF_HAS(sock_common, skc_v6_daddr))
    bpf_core_read(objects->peer_address, 16, &sock->skc_v6_daddr);
}

// cleanup_net() keeps a list of them on its stack, close to where that starts. 0 if there is none.
__noinline __u32 lf_net_namespace_on_stack(__u64 task) {
  enum { WORDS = 96 };
  const __u64 end = lf_user_registers_of(task);
  const void* of_any = LF_OF_TASK(task, nsproxy, net_ns, ns.ops);
  for (__u64 place = end - sizeof place, i = 0; i < WORDS; i++, place -= sizeof place) {
    const __u64 link = lf_word_or_zero(0, place);
    if (!lf_is_kernel_address(link) || lf_word_or_zero(0, link + LF_OFFSET(list_head, prev)) != place)
      continue;
    const struct net* space = (void*)(link - LF_OFFSET(net, exit_list));
    if (BPF_CORE_READ(space, ns.ops) == of_any) return BPF_CORE_READ(space, ns.inum);
  }
  return 0;
}

// All of `stack` but its frames.
__noinline int lf_describe_activity(struct lf_frames* stack, __u64 task, int is_off_cpu) {
  enum { BLOCK_DEVICES = 0x62646576, SOCKETS = 0x534f434b };  // The magic numbers of their file systems.
  if (!stack) return 0;
  lf_read_activity(&stack->activity, task);
  stack->user_stack = 0;
  struct lf_cause_objects* objects = &stack->objects;
  *objects = (struct lf_cause_objects){};
  if (stack->activity.flags & LF_IN_CGROUP_RECLAIM)
    objects->reclaimed_cgroup = (__u64)lf_reclaim_target((__u64)LF_OF_TASK(task, reclaim_state));
  objects->own_cgroups = (__u64)LF_OF_TASK(task, cgroups);
  if ((stack->activity.flags & LF_IN_KERNEL_THREAD) && lf_wait_functions.cleanup_net &&
      lf_work_function_of(task) == lf_wait_functions.cleanup_net)
    objects->net_namespace = lf_net_namespace_on_stack(task);
  if (is_off_cpu) lf_find_throttles(&objects->throttles, task);
  if (!is_off_cpu || !(stack->activity.flags & LF_IN_SYSCALL)) return 0;

  const struct nameidata* lookup = LF_OF_TASK(task, nameidata);
  if (lookup) {
    objects->super_block = (__u64)BPF_CORE_READ(lookup, path.dentry, d_sb);
    objects->is_of_path = 1;
    return 0;
  }
  const struct file* file = lf_file_of(task, lf_syscall_argument(task, &stack->activity, 0));
  if (!file) return 0;
  const struct inode* host = BPF_CORE_READ(file, f_mapping, host);
  const struct super_block* super_block = BPF_CORE_READ(host, i_sb);
  const __u64 magic = BPF_CORE_READ(super_block, s_magic);
  if (magic == SOCKETS) {
    lf_describe_peer(objects, BPF_CORE_READ(file, private_data));
  } else if (magic == BLOCK_DEVICES) {
    const struct bdev_inode* device = (void*)host - LF_OFFSET(bdev_inode, vfs_inode);
    objects->disk = (__u64)BPF_CORE_READ(device, bdev.bd_disk);
  } else {
    objects->super_block = (__u64)super_block;
  }
  return 0;
}

LF_INLINE __u32 lf_depth(long size) { return size > 0 ? (__u64)size / sizeof(__u64) : 0; }

LF_INLINE void lf_take_stack_of(struct task_struct* task, struct lf_frames* stack) {
  lf_describe_activity(stack, lf_address_of(task), 1);
  stack->depth = lf_depth(bpf_get_task_stack(task, stack->addresses, sizeof stack->addresses, 0));
}

__noinline int lf_describe_user_context(struct lf_user_context* context, __u64 task) {
  if (!context) return 0;
  context->pid = lf_is_kernel_thread(task) || !LF_OF_TASK(task, mm) ? 0 : lf_user_pid(task);
  context->tid = lf_user_tid(task);
  context->program = lf_program_of(task);
  context->task = task;
  context->leader = (__u64)LF_OF_TASK(task, group_leader);
  context->mm = (__u64)LF_OF_TASK(task, mm);
  bpf_probe_read_kernel(context->registers, sizeof context->registers, (void*)lf_user_registers_of(task));
  return 0;
}
