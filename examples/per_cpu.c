// Filters a clock on each CPU through the C API, as a profiler would, and prints the counters.
// It samples only itself.
// usage: per_cpu [FILTER]
// build: cc per_cpu.c $(pkg-config --cflags --libs lockfilter)
#include <inttypes.h>
#include <linux/perf_event.h>
#include <lockfilter/lockfilter.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static void exit_on(lockfilter_error* error) {
  if (!error) return;
  fprintf(stderr, "%s\n%s\n", lockfilter_error_message(error), lockfilter_error_hint(error));
  const int status = lockfilter_error_status(error);
  lockfilter_error_free(error);
  exit(status);
}

static int open_clock(int cpu) {
  const struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                       .size = sizeof attr,
                                       .config = PERF_COUNT_SW_CPU_CLOCK,
                                       .sample_period = 1000000};
  const int event = (int)syscall(SYS_perf_event_open, &attr, 0, cpu, -1, PERF_FLAG_FD_CLOEXEC);
  if (event >= 0) return event;
  perror("cannot open a perf event");
  exit(1);
}

/// Spends part of its time in mprotect, which holds mmap_lock for writing.
static void work(void) {
  const size_t bytes = 4 << 20;
  void* memory = mmap(NULL, bytes, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  for (int i = 0; i < 100; ++i) mprotect(memory, bytes, i % 2 == 0 ? PROT_READ : PROT_WRITE);
  munmap(memory, bytes);
}

int main(int argc, char** argv) {
  lockfilter_error* error = NULL;
  lockfilter_program* program =
      lockfilter_compile(argc > 1 ? argv[1] : "lock_held(mmap_lock):W", NULL, &error);
  exit_on(error);
  for (size_t i = 0; lockfilter_program_warning(program, i); ++i)
    fprintf(stderr, "warning: %s\n", lockfilter_program_warning(program, i));
  lockfilter_filter* filter = lockfilter_load(program, &error);
  exit_on(error);
  lockfilter_program_free(program);

  lockfilter_attachment* attachment = lockfilter_attach(filter, open_clock(0), NULL, &error);
  for (int cpu = 1; !error && cpu < sysconf(_SC_NPROCESSORS_CONF); ++cpu)
    lockfilter_attachment_add(attachment, open_clock(cpu), &error);

  lockfilter_counters counters = {.size = sizeof counters};
  while (!error && counters.seen < 200) {
    work();
    lockfilter_filter_counters(filter, &counters, &error);
  }
  exit_on(error);
  printf("kept %" PRIu64 " of %" PRIu64 "\n", counters.kept, counters.seen);

  lockfilter_attachment_free(attachment);
  lockfilter_filter_free(filter);
  return 0;
}
