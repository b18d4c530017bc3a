// SPDX-License-Identifier: MIT OR GPL-2.0
// Finds the pipe or the socket that a task works on, and which end of it the task has.
#pragma once

#include "bpf/abi/channel.h"
#include "bpf/track/unreported/sleeper.h"

// A listener's address is shared by the sockets that it accepts, which is all that tells them from clients.
LF_INLINE void lf_describe_unix_socket(struct lf_channel* channel, const struct unix_sock* own) {
  const struct unix_sock* peer = BPF_CORE_READ(own, peer);
  const struct unix_address *ours = BPF_CORE_READ(own, addr), *theirs = BPF_CORE_READ(peer, addr);
  channel->end = !ours == !theirs ? LF_END_OF_PAIR
                 : !ours          ? LF_CONNECTING_END
                 : peer           ? LF_ACCEPTED_END
                                  : LF_LISTENER;
  if (channel->end == LF_END_OF_PAIR) return;
  const struct unix_address* server = ours ? ours : theirs;
  __u64 size = BPF_CORE_READ(server, len) - LF_OFFSET(sockaddr_un, sun_path);
  if (size > sizeof channel->path) size = sizeof channel->path;
  barrier_var(size);
  if (size <= sizeof channel->path)
    bpf_probe_read_kernel(channel->path, size,
                          (void*)server + LF_OFFSET(unix_address, name) + LF_OFFSET(sockaddr_un, sun_path));
}

// A socket that was accepted is a copy of its listener, backlog and all.
LF_INLINE void lf_describe_inet_socket(struct lf_channel* channel, const struct sock_common* sock) {
  channel->own_port = BPF_CORE_READ(sock, skc_num);
  channel->peer_port = __builtin_bswap16(BPF_CORE_READ(sock, skc_dport));
  channel->end = channel->peer_port == 0                                 ? LF_LISTENER
                 : BPF_CORE_READ((struct sock*)sock, sk_max_ack_backlog) ? LF_ACCEPTED_END
                                                                         : LF_CONNECTING_END;
  if (channel->family == LF_INET6 && LF_HAS(sock_common, skc_v6_daddr)) {
    bpf_core_read(channel->addresses.own, 16, &sock->skc_v6_rcv_saddr);
    bpf_core_read(channel->addresses.peer, 16, &sock->skc_v6_daddr);
  } else {
    bpf_core_read(channel->addresses.own, 4, &sock->skc_rcv_saddr);
    bpf_core_read(channel->addresses.peer, 4, &sock->skc_daddr);
  }
}

__noinline int lf_describe_channel(struct lf_channel* channel, __u64 address, int writes) {
  enum { TYPE_BITS = 0170000, FIFO = 0010000, SOCKET = 0140000 };
  if (!channel) return 0;
  *channel = (struct lf_channel){.writes = writes != 0};
  const struct file* file = (void*)address;
  const __u32 type = file ? BPF_CORE_READ(file, f_inode, i_mode) & TYPE_BITS : 0;
  if (type != FIFO && type != SOCKET) return 0;
  const struct socket* socket = BPF_CORE_READ(file, private_data);
  if (type == FIFO) {
    channel->object = (__u64)socket;
    channel->end = LF_END_OF_PIPE;
    return 0;
  }
  const struct sock_common* sock = BPF_CORE_READ(socket, sk);
  channel->object = (__u64)sock;
  channel->family = BPF_CORE_READ(sock, skc_family);
  if (channel->family == LF_INET || channel->family == LF_INET6) lf_describe_inet_socket(channel, sock);
  if (channel->family == LF_UNIX && LF_HAS(unix_sock, peer)) lf_describe_unix_socket(channel, (void*)sock);
  return 0;
}

// That of the descriptor which a task reads or writes. It may be the current one.
__noinline int lf_find_used_channel(struct lf_channel* channel, __u64 task) {
  const struct lf_activity call = lf_operation_of(task);
  const __u32 syscall = call.flags == LF_IN_NATIVE_SYSCALL ? call.syscall : LF_NO_SYSCALL;
  const int writes = lf_is_writing_syscall(syscall);
  const struct file* file =
      writes || lf_is_reading_syscall(syscall) ? lf_file_of(task, lf_syscall_argument(task, &call, 0)) : 0;
  return lf_describe_channel(channel, (__u64)file, writes);
}

// poll() and select() list their files on the stack, beside the task's own address. Only one file will do.
__noinline int lf_find_polled_channel(struct lf_channel* channel, const struct lf_stack_top* top,
                                      __u32 index) {
  enum { POLLOUT = 4 };
  if (!top) return 0;
  const struct poll_wqueues* queues =
      (void*)(lf_address_of_word(top, index) - LF_OFFSET(poll_wqueues, polling_task));
  if (BPF_CORE_READ(queues, inline_entries[0].wait.private) != queues) return 0;
  if (BPF_CORE_READ(queues, inline_index) == 1)
    lf_describe_channel(channel, (__u64)BPF_CORE_READ(queues, inline_entries[0].filp),
                        BPF_CORE_READ(queues, inline_entries[0].key) & POLLOUT);
  return 1;
}

// For a task that is off the CPU. `top` is only room.
__noinline int lf_find_sleepers_channel(struct lf_channel* channel, struct lf_stack_top* top, __u64 task) {
  enum { MAX_TRIES = 12 };
  lf_find_used_channel(channel, task);
  if (!top || lf_is_kernel_thread(task) || !lf_is_polling_syscall(lf_syscall_of(task))) return 0;
  top->task = task;
  top->start = lf_saved_stack_pointer(task);
  lf_read_stack_top(top);
  int index = -1;
  for (int tries = 0; tries < MAX_TRIES && (index = lf_find_self(top, index + 1)) >= 0; tries++) {
    if (lf_find_polled_channel(channel, top, index)) break;
  }
  return 0;
}
