// SPDX-License-Identifier: MIT OR GPL-2.0
// The pipe or the socket that a task reads, writes or polls.
#pragma once

#include "base/inline.h"

enum lf_channel_end {
  LF_NO_CHANNEL,
  LF_END_OF_PIPE,
  LF_END_OF_PAIR,  // From socketpair(), or another socket that has no server.
  LF_CONNECTING_END,
  LF_ACCEPTED_END,
  LF_LISTENER,
};

enum { LF_UNIX = 1, LF_INET = 2, LF_INET6 = 10 };

struct lf_channel {
  __u64 object;  // The pipe_inode_info, or the sock.
  __u8 end;
  __u8 writes;  // Or connects.
  __u16 family;
  __u16 own_port, peer_port;
  union {
    struct {
      __u8 own[16], peer[16];
    } addresses;
    char path[108];  // Of a unix socket's server. An abstract one starts with 0.
  };
};
