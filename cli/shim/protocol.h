// How the preloaded shim and lockfilter run talk.
//
// LOCKFILTER_SHIM in the environment is "SOCKET,LIBRARY": two inherited descriptors. For each event that
// it opens, the shim sends its attributes over the socket, with a socket for the answer and the event. Before
// a process opens its first, it sends the same without an event, to make itself known.
#pragma once

#include <linux/perf_event.h>

#define SHIM_VARIABLE "LOCKFILTER_SHIM"
#define SHIM_PATH_PREFIX "/proc/self/fd/"

enum shim_answer {
  SHIM_GO_ON,
  SHIM_OPEN_AGAIN,  // It needs other attributes, or a task inherited it before the filter was on it.
  SHIM_EXIT,        // Rather than record unfiltered.
};

struct shim_reply {
  enum shim_answer answer;
  char attributes[PERF_ATTR_SIZE_VER0];  // The start of those with which to open it again.
};

enum { SHIM_EXIT_STATUS = 125 };
