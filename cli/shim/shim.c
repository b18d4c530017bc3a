// Preloaded into a profiler by lockfilter run. It holds back each new perf event until the filter is on it.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "cli/shim/protocol.h"

static int channel = -1;
static int library = -1;
// Shared with the children that we fork, until they execute a program.
static volatile int* is_profiler;

// Removes every trace of us from what this process passes on to its workload.
static void hide_from_children(void) {
  if (library < 0) return;
  char ours[32];
  const size_t length = snprintf(ours, sizeof ours, SHIM_PATH_PREFIX "%d", library);
  char* preloads = getenv("LD_PRELOAD");
  char* entry = preloads ? strstr(preloads, ours) : NULL;
  if (entry && strcmp(preloads, ours) == 0) {
    unsetenv("LD_PRELOAD");
  } else if (entry) {
    const char* rest = entry + length + (entry[length] == ':');
    memmove(entry, rest, strlen(rest) + 1);
  }
  unsetenv(SHIM_VARIABLE);
  fcntl(channel, F_SETFD, FD_CLOEXEC);
  close(library);
  library = -1;
}

// Parses a number and its comma, or gives -1. Built with glibc 2.38 or later, sscanf and strtol would keep us
// out of a profiler on an older one.
static int take_number(const char** text) {
  int number = -1;
  for (; **text >= '0' && **text <= '9'; ++*text) number = (number < 0 ? 0 : number * 10) + (**text - '0');
  *text += **text == ',';
  return number;
}

// Anything may be a launcher, such as taskset or a wrapper script, and has to pass us on until it opens an
// event.
__attribute__((constructor)) static void start(void) {
  const char* descriptors = getenv(SHIM_VARIABLE);
  if (!descriptors) return;
  channel = take_number(&descriptors);
  library = take_number(&descriptors);
  void* page = mmap(NULL, sizeof *is_profiler, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (page != MAP_FAILED) is_profiler = page;
}

// perf forks its workload before it opens any event, and lets it call this afterwards.
int execvp(const char* file,
           char* const* argv) {  // NOLINT(readability-inconsistent-declaration-parameter-name)
  if (is_profiler && *is_profiler) hide_from_children();
  return execvpe(file, argv, environ);
}

// With an `event` of -1 it only makes this process known, and awaits no answer.
static struct shim_reply ask(const struct perf_event_attr* attributes, int event) {
  struct shim_reply answer = {.answer = SHIM_EXIT};
  int reply[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, reply) != 0) {
    perror("lockfilter: cannot filter the event");
    return answer;
  }
  const int passed[2] = {reply[1], event};
  const size_t size = event < 0 ? sizeof *passed : sizeof passed;
  _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof passed)] = {0};
  struct iovec data = {(void*)attributes, PERF_ATTR_SIZE_VER0};
  const struct msghdr message = {
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control, .msg_controllen = CMSG_SPACE(size)};
  struct cmsghdr* header = CMSG_FIRSTHDR(&message);
  *header = (struct cmsghdr){CMSG_LEN(size), SOL_SOCKET, SCM_RIGHTS};
  memcpy(CMSG_DATA(header), passed, size);

  const ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(channel, &message, MSG_NOSIGNAL));
  close(reply[1]);
  if (sent > 0 && event < 0)
    answer.answer = SHIM_GO_ON;
  else if (sent <= 0 || TEMP_FAILURE_RETRY(recv(reply[0], &answer, sizeof answer, 0)) != sizeof answer)
    fputs("lockfilter: cannot filter the event: lockfilter has ended, or our descriptor was closed\n",
          stderr);
  close(reply[0]);
  return answer;
}

// The profiler's own attributes may be read-only, and of a newer kind than ours.
static struct perf_event_attr* copy_of(const struct perf_event_attr* attributes) {
  const size_t size = attributes->size ? attributes->size : PERF_ATTR_SIZE_VER0;
  struct perf_event_attr* copy = calloc(1, size + sizeof *copy);
  if (!copy) _exit(SHIM_EXIT_STATUS);
  return memcpy(copy, attributes, size);
}

long syscall(long number, ...) {  // NOLINT(readability-inconsistent-declaration-parameter-name): libc's
  static long (*real)(long, ...);
  if (!real) real = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
  long words[6];
  va_list arguments;
  va_start(arguments, number);
  for (int i = 0; i < 6; i++) words[i] = va_arg(arguments, long);
  va_end(arguments);

  static pid_t known_as;
  if (number == SYS_perf_event_open && channel >= 0 && known_as != getpid()) {
    const struct perf_event_attr none = {0};
    if (ask(&none, -1).answer != SHIM_GO_ON) _exit(SHIM_EXIT_STATUS);
    known_as = getpid();
  }
  struct perf_event_attr* changed = NULL;
  long result;
  for (;;) {
    result = real(number, words[0], words[1], words[2], words[3], words[4], words[5]);
    if (number != SYS_perf_event_open || result < 0 || channel < 0) break;
    hide_from_children();
    if (is_profiler) *is_profiler = 1;
    const struct shim_reply reply = ask((const struct perf_event_attr*)words[0], (int)result);
    if (reply.answer == SHIM_GO_ON) break;
    if (reply.answer == SHIM_EXIT) _exit(SHIM_EXIT_STATUS);
    close((int)result);
    if (!changed) changed = copy_of((const struct perf_event_attr*)words[0]);
    words[0] = (long)memcpy(changed, reply.attributes, sizeof reply.attributes);
  }
  if (changed) free(changed);  // An allocator may make system calls through here.
  return result;
}
