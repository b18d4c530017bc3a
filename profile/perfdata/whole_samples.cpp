#include "profile/perfdata/whole_samples.hpp"

#include <bit>

#include "profile/perfdata/bytes.hpp"
#include "profile/perfdata/format.hpp"

namespace lockfilter::perfdata {
namespace {

constexpr std::size_t max_waiting_samples = 200'000;

bool is_off_cpu_output(const Event& event) {
  return event.attr.type == PERF_TYPE_SOFTWARE && event.attr.config == PERF_COUNT_SW_BPF_OUTPUT &&
         (event.attr.sample_type & PERF_SAMPLE_RAW) != 0 && event.name.starts_with(off_cpu_event_name);
}

bool is_deferred(const Sample& sample) {
  return sample.callchain.size() >= 2 &&
         sample.callchain[sample.callchain.size() - 2] == context_user_deferred;
}

}  // namespace

void WholeSamples::take(const Record& record) {
  if (const auto* sample = std::get_if<Sample>(&record)) {
    const Event& event = decoder_.events()[sample->event];
    if (is_off_cpu_output(event)) return take_off_cpu(*sample);
    if (!sample->counter_values.empty() && (event.attr.read_format & PERF_FORMAT_ID) != 0)
      return take_counters(*sample);
    if (is_deferred(*sample)) return await_user_frames(*sample);
  } else if (const auto* deferred = std::get_if<DeferredCallchain>(&record)) {
    return complete(deferred->cookie, deferred->callchain);
  }
  consume_(record);
}

void WholeSamples::take_off_cpu(Sample sample) {
  Cursor in(sample.raw);
  sample.pid = in.u32();
  sample.tid = in.u32();
  sample.period = in.u64();
  // Raw data is not aligned, so this is a copy.
  callchain_.clear();
  for (Cursor frames(in.take(in.u64(), 8)); !frames.rest().empty();) callchain_.push_back(frames.u64());
  sample.callchain = callchain_;
  sample.ip = callchain_.size() > 1 ? callchain_[1] : 0;
  sample.in_kernel = false;
  sample.cgroup = in.u64();
  consume_(sample);
}

// The values are running totals, and a sample stands for the increase.
void WholeSamples::take_counters(Sample sample) {
  const perf_event_attr& attr = decoder_.events()[sample.event].attr;
  const bool is_group = (attr.read_format & PERF_FORMAT_GROUP) != 0;
  const int times =
      std::popcount(attr.read_format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING));
  Cursor in(std::exchange(sample.counter_values, {}));
  if (is_group) in.take(1 + times, 8);
  while (!in.rest().empty()) {
    const std::uint64_t value = in.u64();
    if (!is_group) in.take(times, 8);
    const std::uint64_t id = in.u64();
    if ((attr.read_format & PERF_FORMAT_LOST) != 0) in.u64();

    // An inherited event counts for each thread by itself.
    sample.period = value - std::exchange(last_values_[{id, attr.inherit != 0 ? sample.tid : 0}], value);
    const auto event = decoder_.event_with_id(id);
    if (!event || sample.period == 0) continue;
    sample.event = *event;
    is_deferred(sample) ? await_user_frames(sample) : consume_(sample);
  }
}

void WholeSamples::await_user_frames(const Sample& sample) {
  if (waiting_.size() >= max_waiting_samples) finish();
  const auto kernel_part = sample.callchain.first(sample.callchain.size() - 2);
  Waiting waiting{sample, {kernel_part.begin(), kernel_part.end()}};
  waiting.sample.raw = waiting.sample.user_registers = waiting.sample.user_stack =
      waiting.sample.counter_values = {};
  waiting.sample.hold = {};
  waiting_.emplace(sample.callchain.back(), std::move(waiting));
}

void WholeSamples::complete(std::uint64_t cookie, std::span<const std::uint64_t> user_part) {
  for (auto node = waiting_.extract(cookie); node; node = waiting_.extract(cookie)) {
    auto& [sample, callchain] = node.mapped();
    callchain.push_back(PERF_CONTEXT_USER);
    callchain.insert(callchain.end(), user_part.begin(), user_part.end());
    sample.callchain = callchain;
    consume_(sample);
  }
}

void WholeSamples::finish() {
  while (!waiting_.empty()) complete(waiting_.begin()->first, {&truncated_stack_mark, 1});
}

}  // namespace lockfilter::perfdata
