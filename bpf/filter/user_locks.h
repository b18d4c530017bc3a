// SPDX-License-Identifier: MIT OR GPL-2.0
// Whether lf_subject() holds a lock of user space: a pthread mutex, or a lock on a file. Both record their
// owners, so nothing is tracked.
#pragma once

#include "bpf/abi/program.h"
#include "bpf/kernel/activity.h"
#include "bpf/kernel/file_locks.h"
#include "bpf/kernel/objects.h"
#include "bpf/track/holds.h"
#include "bpf/track/waits.h"

// glibc writes the owner after it has the mutex, and clears it before it lets go.
LF_INLINE __u32 lf_holds_pthread_mutex(const volatile struct lf_lock* lock, struct lf_pthread_mutex* mutex) {
  if (lf_subject() == bpf_get_current_task()) {  // NOLINT(misc-redundant-expression): not in a scan
    if (bpf_probe_read_user(mutex, sizeof *mutex, (void*)lock->where.address) != 0) return LF_UNKNOWN;
  } else {
    *mutex = (struct lf_pthread_mutex){.owner = lf_shared.pthread_owners[(lock->early - 1U) % LF_MAX_EARLY]};
    if (mutex->owner == ~0U) return LF_UNKNOWN;
  }
  return mutex->owner == lf_own_number(lf_subject()) ? LF_TRUE : LF_FALSE;
}

// A mutex's word can stay marked after the last waiter has gone, so the table of waits is asked too. Waiters
// in shared memory go by another key.
LF_INLINE __u32 lf_pthread_mutex_has_waiters(const struct lf_pthread_mutex* mutex, __u64 key) {
  if (lf_find_contended(key) >= 0) return LF_TRUE;
  const int is_marked = mutex->lock == LF_FUTEX_CONTENDED || (mutex->lock & LF_FUTEX_WAITERS);
  return is_marked && (mutex->kind & LF_PTHREAD_SHARED) ? LF_UNKNOWN : LF_FALSE;
}

LF_INLINE __u32 lf_waits_for_pthread_lock(const volatile struct lf_lock* lock) {
  const struct lf_wait* wait = lf_sleeping_wait_of(lf_tid_of(lf_subject()));
  return wait && (wait->classes & lock->tracked) &&
                 lf_is_futex_in(&lock->where, wait->lock.address, lf_subject())
             ? LF_TRUE
             : LF_FALSE;
}

// Inlined, since on 6.1 one more call does not fit on the stack.
LF_INLINE int lf_owns_file_lock(__u64 lock) {
  const int descriptor = lf_descriptor_of_lock(lf_subject(), lock);
  return descriptor >= 0 ? LF_TRUE : descriptor == LF_NO_DESCRIPTOR ? LF_FALSE : LF_UNKNOWN;
}

enum { LF_BLOCKS_REQUESTS = 4 };

// An lf_truth, and with LF_TRUE perhaps LF_BLOCKS_REQUESTS.
__noinline int lf_test_one_file_lock(__u64 link, __u32 modes) {
  const __u64 lock = link - LF_FILE_LOCK_AT(list);
  const int truth = modes & (lf_is_shared_file_lock(lock) ? 1 : 2) ? lf_owns_file_lock(lock) : LF_FALSE;
  if (truth != LF_TRUE) return truth;
  return lf_list_has_entries(lock + LF_FILE_LOCK_AT(blocked_requests)) == LF_TRUE
             ? LF_TRUE | LF_BLOCKS_REQUESTS
             : LF_TRUE;
}

// The same for a list of them, as a set of bits.
__noinline int lf_search_file_locks(__u64 head, __u32 modes) {
  enum { MAX_LOCKS = 32 };
  __u32 found = lf_shared.zero;
  __u64 link = lf_word_at(head);
  for (int i = 0; i < MAX_LOCKS && link != head; i++) {
    found |= lf_test_one_file_lock(link, modes);
    link = lf_word_at(link);
  }
  return link == head ? found : found | LF_UNKNOWN;
}

LF_INLINE __u32 lf_holds_file_lock(const volatile struct lf_lock* lock, __u32* has_waiters) {
  const __u64 context = lf_word_or_zero(0, lock->where.address);
  if (!context) return LF_FALSE;
  const __u32 found =
      lf_search_file_locks(context + LF_OFFSET(file_lock_context, flc_flock), lock->file_modes) |
      lf_search_file_locks(context + LF_OFFSET(file_lock_context, flc_posix), lock->file_modes);
  *has_waiters = found & LF_BLOCKS_REQUESTS ? LF_TRUE : LF_FALSE;
  return found & LF_TRUE ? LF_TRUE : found & LF_UNKNOWN;
}
