// lockfilter's C API: compile a filter, load it, attach it to perf events, and read its counters.
//
// A call that fails returns NULL or a lockfilter_status other than 0. If `error` is not NULL, it then stores
// an error there, which the caller frees. Each handle is freed once, in any order; freeing NULL does nothing.
// A program, and all that is made from it, belongs to one thread at a time.
//
// Each struct starts with its size, so that later releases can add members. Zero the rest for the defaults.
#ifndef LOCKFILTER_H
#define LOCKFILTER_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct lockfilter_error lockfilter_error;
typedef struct lockfilter_program lockfilter_program;
typedef struct lockfilter_filter lockfilter_filter;
typedef struct lockfilter_attachment lockfilter_attachment;

/// The values are the command's exit codes.
typedef enum lockfilter_status {
  LOCKFILTER_OK = 0,
  LOCKFILTER_FAILURE = 1,
  LOCKFILTER_USAGE = 2,        ///< A bad filter, argument or input file.
  LOCKFILTER_PRIVILEGE = 3,    ///< It would work with more privilege.
  LOCKFILTER_UNSUPPORTED = 4,  ///< This kernel, or this release, cannot do it.
} lockfilter_status;

/// Of the library that is loaded, such as "0.3.0".
const char* lockfilter_version(void);

lockfilter_status lockfilter_error_status(const lockfilter_error* error);
/// The cause. It lives as long as the error, and so does the hint.
const char* lockfilter_error_message(const lockfilter_error* error);
/// What to do about it. May be empty.
const char* lockfilter_error_hint(const lockfilter_error* error);
/// If the bytes [*begin, *end) of the filter are at fault, stores those and returns 1. Otherwise returns 0.
int lockfilter_error_span(const lockfilter_error* error, size_t* begin, size_t* end);
void lockfilter_error_free(lockfilter_error* error);

typedef struct lockfilter_compile_options {
  size_t size;
  /// The running kernel's System.map or vmlinux. Only kernels without CONFIG_KALLSYMS_ALL need one.
  const char* system_map;
} lockfilter_compile_options;

/// Compiles for the running kernel. `options` may be NULL.
lockfilter_program* lockfilter_compile(const char* filter, const lockfilter_compile_options* options,
                                       lockfilter_error** error);
/// NULL past the last. It lives as long as the program.
const char* lockfilter_program_warning(const lockfilter_program* program, size_t index);
void lockfilter_program_free(lockfilter_program* program);

/// Loads a program into the kernel, with the hooks that it needs. That takes CAP_BPF and CAP_PERFMON.
lockfilter_filter* lockfilter_load(const lockfilter_program* program, lockfilter_error** error);
/// What has come up since compiling, or NULL past the last. It lives as long as the filter.
const char* lockfilter_filter_warning(lockfilter_filter* filter, size_t index);
/// Its attachments keep it loaded.
void lockfilter_filter_free(lockfilter_filter* filter);

typedef struct lockfilter_counters {
  size_t size;
  uint64_t seen;
  uint64_t kept;
  uint64_t undecided;  ///< Dropped because the answer was unknown.
  uint64_t missed;     ///< At most this many lock operations went unrecorded.
} lockfilter_counters;

/// Set counters->size first. Members that this release does not know become 0.
lockfilter_status lockfilter_filter_counters(const lockfilter_filter* filter, lockfilter_counters* counters,
                                             lockfilter_error** error);

enum {
  /// Accept an event that tasks have already inherited. Their copies stay unfiltered.
  LOCKFILTER_ALLOW_UNFILTERED = 1,
  /// Accept a tracepoint. The filter then applies to every recording of it on the machine.
  LOCKFILTER_SHARED_TRACEPOINTS = 2,
};

typedef struct lockfilter_attach_options {
  size_t size;
  uint64_t flags;
} lockfilter_attach_options;

/// `perf_fd` is a sampling event from perf_event_open(2), and stays the caller's. `options` may be NULL.
lockfilter_attachment* lockfilter_attach(lockfilter_filter* filter, int perf_fd,
                                         const lockfilter_attach_options* options, lockfilter_error** error);
/// Filters one more event. Cheaper than an attachment for each.
lockfilter_status lockfilter_attachment_add(lockfilter_attachment* attachment, int perf_fd,
                                            lockfilter_error** error);
/// Its events keep every sample again.
void lockfilter_attachment_free(lockfilter_attachment* attachment);

#ifdef __cplusplus
}
#endif

#endif
