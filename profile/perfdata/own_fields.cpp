#include "profile/perfdata/own_fields.hpp"

#include <algorithm>
#include <cstddef>

#include "base/errors.hpp"
#include "profile/perfdata/bytes.hpp"
#include "profile/perfdata/format.hpp"

namespace lockfilter::perfdata {
namespace {

constexpr std::uint64_t our_mark = 0x544c49464b434f4c;  // "LOCKFILT", in attr.config1
constexpr std::uint64_t fields_offset_mask = 0xffff, period_in_ns = 1 << 16,
                        has_activity = 1 << 17;  // in attr.config2
constexpr std::size_t max_lock_name = 1024;

/// It follows the fixed fields of the tracepoint. New members go at the end.
struct OwnFields {
  std::uint16_t version;
  std::uint16_t state;
  std::uint16_t name_offset, name_size;  // Together, a __data_loc.
  std::uint64_t lock_address;
  std::uint64_t period;  // perf script leaves out a tracepoint's period.
};

/// Recordings without has_activity end before this.
constexpr std::size_t activity_offset = sizeof(OwnFields);

std::size_t fields_offset(const EventDescription& event) { return round_up(event.fixed_size); }
std::uint16_t tracepoint_id(std::size_t index) { return index + 1; }

std::string field_line(std::string_view declaration, std::size_t offset, std::size_t size) {
  return formatted("\tfield:{};\toffset:{};\tsize:{};\tsigned:0;\n", declaration, offset, size);
}

std::string format_of(std::string_view fields, std::string_view print) {
  return formatted("format:\n{}{}{}{}\n{}\nprint fmt: {}\n", field_line("unsigned short common_type", 0, 2),
                   field_line("unsigned char common_flags", 2, 1),
                   field_line("unsigned char common_preempt_count", 3, 1), field_line("int common_pid", 4, 4),
                   fields, print);
}

std::size_t closing_quote(std::string_view text, std::size_t position) {
  while (position < text.size() && text[position] != '"') position += text[position] == '\\' ? 2 : 1;
  return std::min(position, text.size());
}

/// The event's format file with our fields added, and printed before its own.
std::string extended_format(const EventDescription& event, std::string_view name, std::size_t index) {
  constexpr std::string_view print_label = "\nprint fmt: \"";
  const std::string original = event.format.empty() ? format_of("", "\"\"") : event.format;
  const std::size_t fields = original.find("format:\n"), print = original.find(print_label);
  if (fields > print || print == std::string::npos)
    throw Malformed("cannot parse the format of " + event.name);
  const std::size_t text = print + print_label.size(), text_end = closing_quote(original, text);

  const std::size_t base = fields_offset(event);
  std::string format = formatted(
      "name: {}\nID: {}\n{}{}{}{}{}{}{}{}{}{}lock_name=%s holder_state=%s{}{}{}\", __get_str(lock_name), "
      "__print_symbolic(REC->holder_state",
      name, tracepoint_id(index), original.substr(fields, print - fields),
      field_line("u16 lockfilter_version", base + offsetof(OwnFields, version), 2),
      field_line("u16 holder_state", base + offsetof(OwnFields, state), 2),
      field_line("__data_loc char[] lock_name", base + offsetof(OwnFields, name_offset), 4),
      field_line("u64 lock_address", base + offsetof(OwnFields, lock_address), 8),
      field_line("u64 sample_period", base + offsetof(OwnFields, period), 8),
      field_line("u16 activity_flags", base + activity_offset + offsetof(lf_activity, flags), 2),
      field_line("u16 activity_syscall", base + activity_offset + offsetof(lf_activity, syscall), 2),
      field_line("u32 activity_ioctl", base + activity_offset + offsetof(lf_activity, ioctl), 4), print_label,
      event.period_is_time ? " ns=%llu" : "", text == text_end ? "" : " ",
      original.substr(text, text_end - text));
  for (std::size_t state = 0; state < std::size(state_names); ++state) {
    format += formatted(", {{ {}, \"{}\" }}", state, state_names[state]);
  }
  return formatted("{}{}{}", format, event.period_is_time ? "), REC->sample_period" : ")",
                   original.substr(std::min(text_end + 1, original.size())));
}

void append_terminated(std::string& bytes, std::string_view text) { bytes.append(text).push_back('\0'); }

void append_file(std::string& bytes, std::string_view content) {
  append(bytes, std::uint64_t{content.size()});
  bytes += content;
}

}  // namespace

EventDescription hold_event() {
  const std::string fields = field_line("u64 hold_start", offsetof(HoldFields, start), 8) +
                             field_line("u8 waited", offsetof(HoldFields, waited), 1) +
                             field_line("u8 open", offsetof(HoldFields, is_open), 1) +
                             field_line("u8 nested", offsetof(HoldFields, is_nested), 1);
  constexpr std::string_view print =
      R"("waited=%s open=%u", __print_symbolic(REC->waited, { 0, "no" }, { 1, "unknown" }, { 2, "yes" }), REC->open)";
  return {std::string(hold_event_name), true, format_of(fields, print), sizeof(HoldFields)};
}

void mark_as_ours(perf_event_attr& attr, const EventDescription& event, std::size_t index) {
  attr.type = PERF_TYPE_TRACEPOINT;
  attr.config = tracepoint_id(index);
  attr.config1 = our_mark;
  attr.config2 = fields_offset(event) | has_activity | (event.period_is_time ? period_in_ns : 0);
}

bool is_ours(const perf_event_attr& attr) {
  return attr.type == PERF_TYPE_TRACEPOINT && attr.config1 == our_mark;
}

bool period_is_time(const perf_event_attr& attr) {
  if (is_ours(attr)) return (attr.config2 & period_in_ns) != 0;
  return attr.type == PERF_TYPE_SOFTWARE &&
         (attr.config == PERF_COUNT_SW_CPU_CLOCK || attr.config == PERF_COUNT_SW_TASK_CLOCK);
}

void append_raw(std::string& bytes, const EventDescription& event, const Sample& sample) {
  const std::string_view fixed = sample.raw.substr(0, event.fixed_size);
  const std::string_view dynamic = sample.raw.substr(fixed.size());
  const std::string_view name = sample.hold.lock.substr(0, max_lock_name);
  const std::size_t dynamic_offset = fields_offset(event) + activity_offset + sizeof(lf_activity);
  const std::size_t name_offset = dynamic_offset + dynamic.size();
  const std::uint32_t size = round_up(sizeof size + name_offset + name.size() + 1) - sizeof size;

  append(bytes, size);
  const std::size_t start = bytes.size();
  bytes.append(fixed).resize(start + dynamic_offset);
  bytes.append(dynamic).append(name).resize(start + size);
  overwrite(bytes, start, std::uint32_t{tracepoint_id(sample.event)});
  overwrite(bytes, start + 4, sample.tid);
  overwrite(bytes, start + fields_offset(event),
            OwnFields{format_version, static_cast<std::uint16_t>(sample.hold.state),
                      static_cast<std::uint16_t>(name_offset), static_cast<std::uint16_t>(name.size() + 1),
                      sample.hold.lock_address, sample.period});
  overwrite(bytes, start + fields_offset(event) + activity_offset, sample.hold.activity);
  // Our fields have pushed the tracepoint's strings and arrays back.
  for (const std::size_t field : event.dynamic_fields) {
    const auto offset = Cursor(std::string_view(bytes).substr(start + field)).get<std::uint16_t>();
    overwrite(bytes, start + field, static_cast<std::uint16_t>(offset + dynamic_offset - event.fixed_size));
  }
}

Hold decode_hold(const perf_event_attr& attr, std::string_view raw) {
  const auto from = [raw](std::size_t offset) { return Cursor(raw.substr(std::min(offset, raw.size()))); };
  Cursor own = from(attr.config2 & fields_offset_mask);
  const auto fields = own.get<OwnFields>();
  if (fields.version > format_version) {
    throw usage_error(formatted("the recording has format version {}, and this lockfilter reads up to {}",
                                fields.version, format_version),
                      "use a newer lockfilter");
  }
  if (fields.state >= std::size(state_names)) throw Malformed(formatted("unknown state {}", fields.state));
  return {from(fields.name_offset).text(fields.name_size), fields.lock_address,
          static_cast<State>(fields.state),
          (attr.config2 & has_activity) != 0 ? own.get<lf_activity>() : lf_activity{}};
}

std::string tracing_data(const std::vector<EventDescription>& events) {
  constexpr std::uint8_t little_endian = 0, long_size = 8;
  constexpr std::uint32_t page_size = 4096, none = 0;
  std::string bytes = "\x17\x08\x44tracing";
  append_terminated(bytes, "0.5");
  append(bytes, little_endian, long_size, page_size);
  // The layout of ftrace's buffers, which perf insists on but never uses.
  append_terminated(bytes, "header_page");
  append_file(bytes, field_line("u64 timestamp", 0, 8) + field_line("local_t commit", 8, 8) +
                         field_line("int overwrite", 8, 1) + field_line("char data", 16, page_size - 16));
  append_terminated(bytes, "header_event");
  append_file(bytes, "");
  append(bytes, none, static_cast<std::uint32_t>(events.size()));  // ftrace's own events; systems
  for (std::size_t index = 0; index < events.size(); ++index) {
    // perf has its own printers for some tracepoints, which would leave our fields out.
    append_terminated(bytes, "lockfilter");
    append(bytes, std::uint32_t{1});
    append_file(bytes, extended_format(events[index], formatted("event{}", index), index));
  }
  append(bytes, none, none);  // kallsyms; printk formats
  return bytes;
}

}  // namespace lockfilter::perfdata
