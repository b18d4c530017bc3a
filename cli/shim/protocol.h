// How the preloaded shim and lockfilter run talk.
//
// LOCKFILTER_SHIM in the environment is "SOCKET,LIBRARY": two inherited descriptors. For each event that
// it opens, the shim sends its attributes over the socket, with a socket for the answer and the event. Before
// a process opens its first, it sends the same without an event, to make itself known.
#pragma once

#define SHIM_VARIABLE "LOCKFILTER_SHIM"
#define SHIM_PATH_PREFIX "/proc/self/fd/"

enum shim_answer {
  SHIM_GO_ON,
  SHIM_OPEN_AGAIN,  // A task inherited the event before the filter was on it.
  SHIM_EXIT,        // Rather than record unfiltered.
};

enum { SHIM_EXIT_STATUS = 125 };
