#include "tests/support/sampler.hpp"

#include <sys/ioctl.h>

#include "base/perf_event_open.hpp"

namespace lockfilter::test {
namespace {

const std::size_t page_bytes = ::getpagesize();
constexpr std::size_t data_bytes = 1 << 20;

perf_event_attr with_ip_and_tid(perf_event_attr attr) {
  attr.sample_type |= PERF_SAMPLE_IP | PERF_SAMPLE_TID;
  return attr;
}

}  // namespace

perf_event_attr software_event(std::uint64_t config, std::uint64_t period) {
  return {.type = PERF_TYPE_SOFTWARE, .config = config, .sample_period = period};
}

Fd open_event(perf_event_attr attr, int tid, int cpu) {
  attr.disabled = 1;
  Fd fd = perf_event_open(attr, tid, cpu);
  if (!fd) throw errno_error("cannot open a perf event");
  return fd;
}

Sampler::Sampler(perf_event_attr attr, int tid, int cpu)
    : fd_(open_event(with_ip_and_tid(attr), tid, cpu)),
      ring_(fd_.get(), page_bytes + data_bytes, PROT_READ | PROT_WRITE, "a perf ring") {}

void Sampler::enable() const { ::ioctl(fd(), PERF_EVENT_IOC_ENABLE, 0); }
void Sampler::disable() const { ::ioctl(fd(), PERF_EVENT_IOC_DISABLE, 0); }

std::vector<Sampler::Sample> Sampler::take() {
  auto& control = *ring_.as<perf_event_mmap_page>();
  const auto word_at = [this](std::uint64_t position) {
    return ring_.as<std::uint64_t>()[(page_bytes + position % data_bytes) / sizeof position];
  };
  std::vector<Sample> samples;
  const std::uint64_t head = __atomic_load_n(&control.data_head, __ATOMIC_ACQUIRE);
  for (std::uint64_t at = control.data_tail; at < head; at += word_at(at) >> 48) {
    if (static_cast<std::uint32_t>(word_at(at)) != PERF_RECORD_SAMPLE) continue;
    const std::uint64_t ids = word_at(at + 16);
    samples.push_back(
        {word_at(at + 8), static_cast<std::uint32_t>(ids), static_cast<std::uint32_t>(ids >> 32)});
  }
  __atomic_store_n(&control.data_tail, head, __ATOMIC_RELEASE);
  return samples;
}

}  // namespace lockfilter::test
