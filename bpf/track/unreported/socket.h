// SPDX-License-Identifier: MIT OR GPL-2.0
// A wait in lock_sock(). The socket says that it is owned, but not by whom.
#pragma once

#include "bpf/track/unreported/sleeper.h"

// A waiter that is not the latest has to pass the later ones on its way to the queue's head.
__noinline int lf_waits_for_socket(struct lf_unreported_wait* wait, __u64 link) {
  enum { MAX_WAITERS = 16 };
  if (!wait || !lf_looks_for(LF_BIT(LF_SOCKET))) return 0;
  const __u64 to_function = LF_OFFSET(wait_queue_entry, func) - LF_OFFSET(wait_queue_entry, entry);
  for (int i = 0; i < MAX_WAITERS &&
                  lf_word_or_zero(0, link + to_function) == lf_wait_functions.autoremove_wake_function;
       i++)
    link = lf_word_or_zero(0, link);
  const struct sock* sock = (void*)(link - LF_OFFSET(sock, sk_lock.wq.head));
  if (BPF_CORE_READ(sock, sk_lock.owned) != 1 ||
      !lf_is_static_address((__u64)BPF_CORE_READ(sock, sk_prot_creator)))
    return 0;
  const struct sk_buff_head* first = BPF_CORE_READ(sock, sk_receive_queue.next);
  if (!first || (__u64)BPF_CORE_READ(first, prev) != (__u64)sock + LF_OFFSET(sock, sk_receive_queue))
    return 0;
  wait->address = (__u64)sock + LF_OFFSET(sock, sk_lock.owned);
  wait->lock_class = LF_SOCKET;
  return 1;
}
