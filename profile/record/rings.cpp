#include "profile/record/rings.hpp"

#include <sys/ioctl.h>
#include <sys/resource.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <ctime>

#include "arch/addresses.h"
#include "base/errors.hpp"
#include "kernel/clock.hpp"
#include "kernel/cpus.hpp"
#include "profile/record/stack_copies.hpp"

namespace lockfilter::record {
namespace {

/// What anyone may lock in memory for each CPU, by default.
constexpr std::size_t modest_ring_size = 512 << 10;

std::size_t usual_ring_size(std::size_t cpus, bool with_copies) {
  const std::size_t largest = with_copies ? 16 << 20 : 4 << 20;
  std::size_t all_together = 32 * largest;
  if (rlimit lockable{}; ::geteuid() != 0 && ::getrlimit(RLIMIT_MEMLOCK, &lockable) == 0) {
    all_together = std::min<std::size_t>(all_together, lockable.rlim_cur);
  }
  return std::clamp(std::bit_floor(all_together / cpus), modest_ring_size, largest);
}

perf_event_attr attr_of(Rings::Source source, bool user_stacks, std::uint32_t copy_size,
                        std::size_t ring_size) {
  perf_event_attr attr{.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_BPF_OUTPUT, .sample_period = 1};
  attr.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
  attr.sample_id_all = attr.use_clockid = 1;
  attr.clockid = CLOCK_MONOTONIC;
  switch (source) {
    case Rings::with_stack:
      attr.sample_type |= PERF_SAMPLE_IP | PERF_SAMPLE_CPU | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW;
      attr.exclude_callchain_user = !user_stacks;
      attr.watermark = 1;
      attr.wakeup_watermark = std::min(ring_size, modest_ring_size) / 2;
      if (copy_size > 0) {
        ask_for_stack_copies(attr, copy_size);
        attr.wakeup_watermark = std::max<std::size_t>(attr.wakeup_watermark, ring_size / 16);
      }
      break;
    case Rings::without_stack: attr.sample_type |= PERF_SAMPLE_RAW; break;
    case Rings::side_band:
      attr.config = PERF_COUNT_SW_DUMMY;
      attr.mmap = attr.mmap2 = attr.comm = attr.comm_exec = attr.task = attr.cgroup = 1;
      attr.read_format = PERF_FORMAT_LOST;
      break;
  }
  return attr;
}

Mapping map_ring(const Fd& event, std::size_t size) {
  try {
    return {event.get(), LF_PAGE_SIZE + size, PROT_READ | PROT_WRITE,
            formatted("a ring buffer of {} KiB", size >> 10)};
  } catch (const Error& error) {
    throw Error(error.kind(), error.what(), "ask for a smaller one with -m, or raise ulimit -l");
  }
}

std::chrono::system_clock::time_point wall_time_of(std::uint64_t monotonic_ns) {
  return std::chrono::system_clock::now() - std::chrono::nanoseconds(kernel::monotonic_time() - monotonic_ns);
}

}  // namespace

Rings::Rings(const std::vector<int>& cpus, bool user_stacks, std::uint32_t copy_size,
             std::optional<std::size_t> bytes_each) {
  const std::size_t usual = usual_ring_size(cpus.size(), copy_size > 0);
  size_ = std::bit_ceil(std::max<std::size_t>(bytes_each.value_or(usual), LF_PAGE_SIZE));
  if (size_ < 4 * copy_size) {
    throw usage_error(
        formatted("a ring buffer of {} KiB is too small for copies of user stacks", size_ >> 10),
        "raise -m, or use --call-graph fp");
  }
  for (const Source source : {with_stack, without_stack, side_band}) {
    decoder_.add_event(attr_of(source, user_stacks, copy_size, size_));
  }
  for (const int cpu : cpus) add(cpu);
}

const Rings::Ring& Rings::add(int cpu) {
  Ring ring{cpu, open(with_stack, -1, cpu), open(without_stack, -1, cpu)};
  ring.memory = map_ring(ring.with_stack, size_);
  if (::ioctl(ring.without_stack.get(), PERF_EVENT_IOC_SET_OUTPUT, ring.with_stack.get()) != 0)
    throw errno_error("cannot share a ring buffer");
  return rings_.emplace_back(std::move(ring));
}

Fd Rings::open(Source source, pid_t thread, int cpu, bool from_exec) {
  perf_event_attr attr = decoder_.events()[source].attr;
  attr.inherit = thread != -1;
  attr.disabled = attr.enable_on_exec = from_exec;
  Fd event = kernel::open_event(attr, thread, cpu, source == side_band ? "dummy" : "bpf-output");
  if (std::uint64_t id = 0; event && ::ioctl(event.get(), PERF_EVENT_IOC_ID, &id) == 0)
    decoder_.add_id(id, source);
  return event;
}

Fd Rings::follow(pid_t thread, bool from_exec, const Ring& ring) {
  Fd event = open(side_band, thread, ring.cpu, from_exec);
  if (!event || ::ioctl(event.get(), PERF_EVENT_IOC_SET_OUTPUT, ring.with_stack.get()) == 0) return event;
  if (errno == ENODEV) return {};  // The thread has exited since.
  throw errno_error("cannot share a ring buffer");
}

std::vector<Fd> Rings::follow(pid_t thread, bool from_exec) {
  std::vector<Fd> events;
  for (const Ring& ring : rings_) {
    if (!events.emplace_back(follow(thread, from_exec, ring))) return {};
  }
  return events;
}

std::string_view Rings::tidied(std::string_view record) {
  auto header = perfdata::Cursor(record).get<perf_event_header>();
  if (header.type == PERF_RECORD_SAMPLE && decoder_.events()[with_stack].attr.sample_stack_user > 0) {
    return without_unused_room(record, std::get<perfdata::Sample>(decoder_.decode(record)), rewritten_);
  }
  if (header.type != PERF_RECORD_MMAP2) return record;
  // We ask for inodes, but some kernels flag them as build IDs while another recorder asks for those.
  header.misc &= ~PERF_RECORD_MISC_MMAP_BUILD_ID;
  return rewritten_.assign(record).replace(0, sizeof header, reinterpret_cast<char*>(&header), sizeof header);
}

void Rings::empty(const Ring& ring) {
  auto* control = ring.memory.as<perf_event_mmap_page>();
  const std::string_view data(ring.memory.as<char>() + LF_PAGE_SIZE, ring.memory.size() - LF_PAGE_SIZE);
  const std::uint64_t head = std::atomic_ref(control->data_head).load(std::memory_order_acquire);
  for (std::uint64_t tail = control->data_tail; tail != head;) {
    const std::string_view to_end = data.substr(tail % data.size());
    const std::size_t size = perfdata::Cursor(to_end).get<perf_event_header>().size;
    std::string_view record = to_end.substr(0, size);
    if (record.size() < size) record = wrapped_.assign(record).append(data.substr(0, size - record.size()));
    order_.push(decoder_.time_of(record), tidied(record));
    std::atomic_ref(control->data_tail).store(tail += size, std::memory_order_release);
  }
}

std::uint64_t Rings::drain(std::uint64_t last, const perfdata::Consumer& consume) {
  for (const Ring& ring : rings_) empty(ring);
  // Each release copies the records that stay behind, so it is not done at every wake-up.
  constexpr std::uint64_t release_interval_ns = 20'000'000;
  if (last - released_until_ < release_interval_ns) return released_until_;
  released_until_ = last;
  // A ring of whole stack copies can fill in a few milliseconds, which is less than a release may take.
  // Beyond that much in memory, we are too slow for good, and the kernel has to drop samples.
  constexpr std::size_t records_between_emptyings = 128, most_bytes_held = 64 << 20;
  std::size_t released = 0;
  order_.release(last, [&](std::string_view bytes) {
    if (++released % records_between_emptyings == 0 && order_.bytes_held() < most_bytes_held)
      std::ranges::for_each(rings_, [this](const Ring& ring) { empty(ring); });
    perfdata::Record record = decoder_.decode(bytes);
    if (auto* mmap = std::get_if<perfdata::Mmap>(&record)) mmap->time = wall_time_of(decoder_.time_of(bytes));
    consume(record);
  });
  return last;
}

}  // namespace lockfilter::record
