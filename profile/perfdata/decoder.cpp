#include "profile/perfdata/decoder.hpp"

#include <bit>

#include "base/text.hpp"
#include "profile/perfdata/bytes.hpp"
#include "profile/perfdata/format.hpp"
#include "profile/perfdata/own_fields.hpp"

namespace lockfilter::perfdata {
namespace {

/// How many of `fields`, which take a word each, the event has.
std::size_t words_of(const perf_event_attr& attr, std::uint64_t fields) {
  return std::popcount(attr.sample_type & fields);
}

std::uint64_t word_at(std::string_view body, std::size_t index) {
  Cursor in(body);
  in.take(index, 8);
  return in.u64();
}

/// Records other than samples end with their task, time and ID. The last word is number 1.
std::uint64_t word_from_end(std::string_view body, std::size_t number) {
  return word_at(body, body.size() / 8 - number);
}

std::string_view take_counter_values(Cursor& in, std::uint64_t format) {
  const std::string_view start = in.rest();
  const std::uint64_t counters = (format & PERF_FORMAT_GROUP) != 0 ? in.u64() : 1;
  in.take(std::popcount(format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)), 8);
  in.take(counters, 8 + 8 * std::popcount(format & (PERF_FORMAT_ID | PERF_FORMAT_LOST)));
  return start.substr(0, start.size() - in.rest().size());
}

std::span<const std::uint64_t> take_callchain(Cursor& in) {
  const std::string_view frames = in.take(in.u64(), 8);
  return {reinterpret_cast<const std::uint64_t*>(frames.data()), frames.size() / 8};
}

void skip_branches(Cursor& in, std::uint64_t branch_type) {
  constexpr std::uint64_t with_counters = 1 << 19;  // Linux 6.8
  const std::uint64_t branches = in.u64();
  if ((branch_type & PERF_SAMPLE_BRANCH_HW_INDEX) != 0) in.u64();
  in.take(branches, sizeof(perf_branch_entry) + ((branch_type & with_counters) != 0 ? 8 : 0));
}

std::string_view take_registers(Cursor& in, std::uint64_t mask) {
  const std::uint64_t abi = in.u64();
  const std::string_view registers = in.take(abi == PERF_SAMPLE_REGS_ABI_NONE ? 0 : std::popcount(mask), 8);
  if ((abi & registers_include_simd) != 0) {
    const auto [vectors, vector_words, predicates, predicate_words] = in.get<std::array<std::uint64_t, 4>>();
    in.take(vectors * vector_words + predicates * predicate_words, 8);
  }
  return registers;
}

std::string_view take_stack(Cursor& in) {
  const std::string_view room = in.take(in.u64());
  return room.empty() ? room : room.substr(0, in.u64());
}

Sample decode_sample(Cursor in, const perf_event_attr& attr) {
  const auto has = [&attr](std::uint64_t field) { return (attr.sample_type & field) != 0; };
  const auto skip = [&](std::uint64_t fields) { in.take(words_of(attr, fields), 8); };
  Sample sample;
  skip(PERF_SAMPLE_IDENTIFIER);
  if (has(PERF_SAMPLE_IP)) sample.ip = in.u64();
  if (has(PERF_SAMPLE_TID)) {
    sample.pid = in.u32();
    sample.tid = in.u32();
  }
  if (has(PERF_SAMPLE_TIME)) sample.time = in.u64();
  if (has(PERF_SAMPLE_ADDR)) sample.address = in.u64();
  skip(PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID);
  if (has(PERF_SAMPLE_CPU)) sample.cpu = in.u64();
  sample.period = attr.freq != 0 ? 1 : attr.sample_period;
  if (has(PERF_SAMPLE_PERIOD)) sample.period = in.u64();
  if (has(PERF_SAMPLE_READ)) sample.counter_values = take_counter_values(in, attr.read_format);
  if (has(PERF_SAMPLE_CALLCHAIN)) sample.callchain = take_callchain(in);
  if (has(PERF_SAMPLE_RAW)) sample.raw = in.take(in.u32());
  if (has(PERF_SAMPLE_BRANCH_STACK)) skip_branches(in, attr.branch_sample_type);
  if (has(PERF_SAMPLE_REGS_USER)) sample.user_registers = take_registers(in, attr.sample_regs_user);
  if (has(PERF_SAMPLE_STACK_USER)) sample.user_stack = take_stack(in);
  if (has(PERF_SAMPLE_CGROUP)) {
    if (has(PERF_SAMPLE_WEIGHT_TYPE)) in.u64();
    skip(PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_TRANSACTION);
    if (has(PERF_SAMPLE_REGS_INTR)) take_registers(in, attr.sample_regs_intr);
    skip(PERF_SAMPLE_PHYS_ADDR);
    sample.cgroup = in.u64();
  }
  if (is_ours(attr)) sample.hold = decode_hold(attr, sample.raw);
  return sample;
}

Record decode_mmap(Cursor in, const perf_event_header& header) {
  if ((header.misc & PERF_RECORD_MISC_MMAP_DATA) != 0) return {};
  Mmap mmap;
  mmap.pid = in.u32();
  in.u32();
  mmap.start = in.u64();
  mmap.size = in.u64();
  mmap.file_offset = in.u64();
  if (header.type == PERF_RECORD_MMAP2) {
    Cursor identity(in.take(24));
    if ((header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID) != 0) {
      mmap.build_id = identity.take(identity.u32() & 0xff);
    } else {
      mmap.device_major = identity.u32();
      mmap.device_minor = identity.u32();
      mmap.inode = identity.u64();
    }
    in.u64();  // Protection and flags.
  }
  mmap.path = in.last_text();
  return mmap;
}

Record decode_task(Cursor in, const perf_event_header& header) {
  const auto [pid, parent_pid, tid, parent_tid] = in.get<std::array<std::int32_t, 4>>();
  if (header.type == PERF_RECORD_EXIT) return Exit{pid, tid};
  return Fork{pid, parent_pid, tid, parent_tid, (header.misc & PERF_RECORD_MISC_FORK_EXEC) == 0};
}

Record decode_kernel_symbol(Cursor in) {
  KernelSymbol symbol{in.u64(), in.u32()};
  const std::uint32_t flags = in.u32() >> 16;
  if ((flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER) != 0) return {};
  symbol.name = in.last_text();
  return symbol;
}

}  // namespace

void Decoder::add_event(const perf_event_attr& attr) {
  events_.push_back({attr, formatted("event {}:{}", attr.type, hex(attr.config))});
}

void Decoder::name_event(std::size_t event, std::string_view name) {
  if (event < events_.size()) events_[event].name = name;
}

std::optional<std::size_t> Decoder::event_with_id(std::uint64_t id) const {
  const auto found = event_of_id_.find(id);
  return found == event_of_id_.end() ? std::nullopt : std::optional(found->second);
}

// Events in one recording agree on where the ID is, so the first one tells.
std::size_t Decoder::event_of(const perf_event_header& header, std::string_view body) const {
  if (events_.empty()) throw Malformed("a record comes before any event is described");
  const perf_event_attr& attr = events_.front().attr;
  const bool is_sample = header.type == PERF_RECORD_SAMPLE;
  if (events_.size() == 1 || words_of(attr, PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_ID) == 0) return 0;
  if (!is_sample && attr.sample_id_all == 0) return 0;

  std::size_t words_before = 0, words_after = 0;
  if ((attr.sample_type & PERF_SAMPLE_IDENTIFIER) == 0) {
    words_before = words_of(attr, PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR);
    words_after = words_of(attr, PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU);
  }
  const std::uint64_t id = is_sample ? word_at(body, words_before) : word_from_end(body, words_after + 1);
  if (const auto found = event_of_id_.find(id); found != event_of_id_.end()) return found->second;
  if (is_sample && id != 0) throw Malformed(formatted("a sample belongs to no event (ID {})", id));
  return 0;
}

std::uint64_t Decoder::time_of(std::string_view record) const {
  Cursor in(record);
  const auto header = in.get<perf_event_header>();
  const perf_event_attr& attr = events_[event_of(header, in.rest())].attr;
  if ((attr.sample_type & PERF_SAMPLE_TIME) == 0 || attr.sample_id_all == 0) return 0;
  if (header.type == PERF_RECORD_SAMPLE) {
    return word_at(in.rest(), words_of(attr, PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID));
  }
  constexpr auto after_time =
      PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;
  return word_from_end(in.rest(), words_of(attr, after_time) + 1);
}

Record Decoder::decode(std::string_view record) const {
  Cursor in(record);
  const auto header = in.get<perf_event_header>();
  switch (header.type) {
    case PERF_RECORD_SAMPLE: {
      const std::size_t event = event_of(header, in.rest());
      Sample sample = decode_sample(in, events_[event].attr);
      sample.event = event;
      sample.in_kernel = (header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
      return sample;
    }
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2: return decode_mmap(in, header);
    case PERF_RECORD_COMM:
      return Comm{in.get<std::int32_t>(), in.get<std::int32_t>(), in.last_text(),
                  (header.misc & PERF_RECORD_MISC_COMM_EXEC) != 0};
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT: return decode_task(in, header);
    case PERF_RECORD_KSYMBOL: return decode_kernel_symbol(in);
    case PERF_RECORD_CGROUP: return Cgroup{in.u64(), in.last_text()};
    case PERF_RECORD_LOST: return Lost{word_at(in.rest(), 1), true};
    case PERF_RECORD_LOST_SAMPLES: {
      constexpr std::uint16_t dropped_by_filter = 1 << 15;  // perf record --filter
      return Lost{(header.misc & dropped_by_filter) != 0 ? 0 : in.u64(), false};
    }
    case PERF_RECORD_THROTTLE: return Throttle{};
    case deferred_callchain_record: return DeferredCallchain{in.u64(), take_callchain(in)};
    default: return header.type > deferred_callchain_record ? Record(Unread{header.type}) : Record();
  }
}

}  // namespace lockfilter::perfdata
