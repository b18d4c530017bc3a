// Opens a perf event on itself, filters it, and reads the samples that are kept.
// usage: own_event [FILTER]
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <lockfilter/lockfilter.hpp>

namespace {

const std::size_t page = getpagesize();
const std::size_t ring_bytes = 64 * page;

/// mprotect holds mmap_lock for writing while it changes every page.
void work() {
  constexpr std::size_t bytes = 4 << 20;
  void* memory = mmap(nullptr, bytes, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  madvise(memory, bytes, MADV_NOHUGEPAGE);  // Two huge pages would leave it next to nothing to do.
  std::memset(memory, 1, bytes);
  for (int i = 0; i < 100; ++i) mprotect(memory, bytes, i % 2 == 0 ? PROT_READ : PROT_WRITE);
  munmap(memory, bytes);
}

int sample_self(const char* expression) {
  const perf_event_attr attr{.type = PERF_TYPE_SOFTWARE,
                             .size = sizeof attr,
                             .config = PERF_COUNT_SW_CPU_CLOCK,
                             .sample_period = 1'000'000,
                             .sample_type = PERF_SAMPLE_IP,
                             .disabled = 1};
  const int event = static_cast<int>(syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0));
  void* ring =
      event < 0 ? MAP_FAILED : mmap(nullptr, page + ring_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, event, 0);
  if (ring == MAP_FAILED) {
    std::perror("cannot open a perf event");
    return 1;
  }

  const auto program = lockfilter::compile(expression, lockfilter::Kernel::running());
  lockfilter::Filter filter{program};
  const auto attachment = filter.attach(event);

  ioctl(event, PERF_EVENT_IOC_ENABLE, 0);
  while (filter.counters().seen < 200) work();
  ioctl(event, PERF_EVENT_IOC_DISABLE, 0);

  // So few samples never wrap around the ring.
  const char* records = static_cast<const char*>(ring) + page;
  for (std::uint64_t at = 0; at < static_cast<perf_event_mmap_page*>(ring)->data_head;) {
    const auto* header = reinterpret_cast<const perf_event_header*>(records + at);
    if (header->type == PERF_RECORD_SAMPLE)
      std::printf("%" PRIx64 "\n", *reinterpret_cast<const std::uint64_t*>(header + 1));
    at += header->size;
  }
  std::fprintf(stderr, "kept %" PRIu64 " of %" PRIu64 "\n", filter.counters().kept, filter.counters().seen);
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    return sample_self(argc > 1 ? argv[1] : "lock_held(mmap_lock):W");
  } catch (const lockfilter::Error& error) {
    std::fprintf(stderr, "%s\n%s\n", error.what(), error.hint().c_str());
    return static_cast<int>(error.kind());
  }
}
