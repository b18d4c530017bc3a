// The 64-bit words that describe a sample. A field of the language is a run of bits in one of them.
// This is C, since BPF code fills the words in.
#pragma once

enum { LF_EVENT_WORDS = 8 };

enum lf_word {
  LF_IP,
  LF_ID,
  LF_PID_TID,
  LF_CPU,
  LF_TIME,
  LF_ADDR,
  LF_PERIOD,
  LF_TXN,
  LF_WEIGHT,
  LF_PHYS_ADDR,
  LF_CODE_PAGE_SIZE,
  LF_DATA_PAGE_SIZE,
  LF_DATA_SOURCE,
  LF_SNOOP,  // The two snoop fields of the data source, side by side.
  LF_GID_UID,
  LF_CGROUP,
  LF_CONTEXT,
  LF_SYSCALL,
  LF_RECLAIM,
  LF_COMM,        // The word of a text field is the text's kernel address.
  LF_EVENT_WORD,  // The first of LF_EVENT_WORDS, for a tracepoint's own fields.
  LF_WORDS = LF_EVENT_WORD + LF_EVENT_WORDS,
};

enum lf_context { LF_IN_TASK, LF_IN_SOFTIRQ, LF_IN_HARDIRQ };
enum lf_reclaim { LF_NO_RECLAIM, LF_GLOBAL_RECLAIM, LF_CGROUP_RECLAIM };
enum { LF_NO_SYSCALL = 0xffff };

// The words that a task has whatever the event, and also off the CPU.
#define LF_TASK_WORDS                                                                        \
  (1U << LF_PID_TID | 1U << LF_CPU | 1U << LF_GID_UID | 1U << LF_CGROUP | 1U << LF_CONTEXT | \
   1U << LF_SYSCALL | 1U << LF_RECLAIM | 1U << LF_COMM)
