#include "profile/perfdata/reader.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/errors.hpp"
#include "profile/perfdata/own_fields.hpp"

namespace lockfilter::perfdata {
namespace {

constexpr std::uint64_t end_of_time = std::numeric_limits<std::uint64_t>::max();
/// Bounds memory when a recording marks no rounds.
constexpr std::size_t max_bytes_held = 128 << 20;

/// Two kinds of record are followed by bytes that their size leaves out.
std::uint64_t payload_after(std::string_view record) {
  Cursor in(record);
  const std::uint32_t type = in.get<perf_event_header>().type;
  if (type == tracing_data_record) return in.u32();
  return type == auxtrace_record ? in.u64() : 0;
}

}  // namespace

Reader::Reader(int fd, std::string name, std::string_view start)
    : name_(std::move(name)), input_(fd, name_, start) {}

void Reader::read(Consumer consumer) {
  consumer_ = std::move(consumer);
  try {
    read_records(read_header());
    release(end_of_time);
    samples_.finish();
  } catch (const Malformed& fault) {
    throw usage_error(
        formatted("{} is corrupt at or before byte {}: {}", name_, input_.position(), fault.what()));
  }
  if (events().empty()) throw usage_error(name_ + " ends before it describes any event");
}

std::optional<std::uint64_t> Reader::read_header() {
  const auto refusal = [this](std::string_view why, std::string hint = {}) {
    return usage_error(formatted("{} {}", name_, why), std::move(hint));
  };
  const std::string_view start = input_.peek(sizeof(PipeHeader));
  if (start.empty()) throw refusal("is empty");
  if (start.starts_with("2ELIFREP")) throw refusal("is from a big-endian machine, which is not supported");
  if (!start.starts_with("PERFILE2")) throw refusal("is not a perf.data recording");
  if (start.size() < sizeof(PipeHeader)) throw refusal("ends inside its header");
  if (Cursor(start).get<PipeHeader>().size == sizeof(PipeHeader)) {
    input_.skip(sizeof(PipeHeader));
    return std::nullopt;
  }

  if (!input_.is_file()) {
    throw refusal("is in perf's file format, which cannot be read from a pipe",
                  "name the file with -i, or record with -o -");
  }
  const std::string_view bytes = input_.peek(sizeof(FileHeader));
  if (bytes.size() < sizeof(FileHeader)) throw refusal("ends inside its header");
  const auto header = Cursor(bytes).get<FileHeader>();
  if (header.size != sizeof header) throw Malformed(formatted("the header claims {} bytes", header.size));
  if (header.data.size > end_of_time - header.data.offset) throw Malformed("the data has an impossible size");
  read_events(header);
  // perf fills in the size when it exits, so a killed one leaves 0.
  truncated_ = !input_.skip(header.data.offset) || header.data.size == 0;
  if (truncated_) return std::nullopt;
  read_features(header);
  return header.data.offset + header.data.size;
}

void Reader::read_events(const FileHeader& header) {
  if (header.attr_entry_size < PERF_ATTR_SIZE_VER0 + sizeof(Section)) {
    throw Malformed(formatted("an event's description claims {} bytes", header.attr_entry_size));
  }
  const std::string table = input_.read_section(header.attrs).value_or("");
  for (Cursor in(table); !in.rest().empty();) {
    const std::string_view attr = in.take(header.attr_entry_size - sizeof(Section));
    add_event(attr, input_.read_section(in.get<Section>()).value_or(""));
  }
}

void Reader::read_features(const FileHeader& header) {
  Section entry{header.data.offset + header.data.size, sizeof(Section)};
  for (unsigned bit = 0; bit < 64; ++bit) {
    if ((header.features[0] >> bit & 1) == 0) continue;
    const auto place = input_.read_section(entry);
    const auto content = place ? input_.read_section(Cursor(*place).get<Section>()) : std::nullopt;
    if (content) take_feature(Feature{bit}, Cursor(*content));
    truncated_ |= !content;
    entry.offset += sizeof(Section);
  }
}

void Reader::read_records(std::optional<std::uint64_t> end) {
  while (input_.position() < end.value_or(end_of_time)) {
    std::string_view record = input_.peek(sizeof(perf_event_header));
    if (record.empty() && !end) break;
    const std::size_t size =
        record.size() < sizeof(perf_event_header) ? sizeof(perf_event_header) : checked_header(record).size;
    if (end && size > *end - input_.position()) throw Malformed("a record runs past the end of the data");
    record = input_.peek(size);
    if (record.size() == size) take_record(record);
    if (record.size() < size || !input_.skip(size + std::min(payload_after(record), end_of_time - size))) {
      truncated_ = true;
      break;
    }
  }
  truncated_ |= decompressor_.holds_part_of_a_record();
}

void Reader::add_event(std::string_view attr, std::string_view ids) {
  perf_event_attr known{};
  std::memcpy(&known, attr.data(), std::min(attr.size(), sizeof known));
  decoder_.add_event(known);
  for (Cursor in(ids); in.rest().size() >= 8;) decoder_.add_id(in.u64(), events().size() - 1);
}

void Reader::take_feature(Feature feature, Cursor in) {
  if (feature == Feature::directory) {
    throw usage_error(name_ + " holds only the header of a recording made with --threads",
                      "join its parts with perf inject -i FOLDER -o FILE");
  }
  if (feature == Feature::build_ids) {
    while (!in.rest().empty()) take_build_id(in);
  } else if (feature == Feature::event_names) {
    const std::uint32_t count = in.u32(), attr_size = in.u32();
    for (std::uint32_t event = 0; event < count; ++event) {
      in.take(attr_size);
      const std::uint32_t ids = in.u32();
      decoder_.name_event(event, in.sized_text());
      in.take(ids, 8);
    }
  }
}

void Reader::take_build_id(Cursor& in) {
  const auto header = in.get<perf_event_header>();
  Cursor entry(in.take(header.size - sizeof header));
  entry.u32();  // A process ID, for guests.
  const std::string_view id = entry.take(max_build_id_size);
  const std::size_t size = entry.u32() & 0xff;
  consumer_(BuildId{entry.last_text(), (header.misc & build_id_has_size) != 0 ? id.substr(0, size) : id});
}

void Reader::take_event_update(Cursor in) {
  const auto kind = in.get<EventUpdate>();
  const std::uint64_t id = in.u64();
  std::string_view text = in.last_text();
  const auto event = decoder_.event_with_id(id);
  if (kind == EventUpdate::name && event) decoder_.name_event(*event, text);
  if (kind != EventUpdate::unit || !text.starts_with(note_prefix)) return;
  text.remove_prefix(note_prefix.size());
  if (const std::size_t equals = text.find('='); equals != std::string_view::npos) {
    consumer_(Note{text.substr(0, equals), text.substr(equals + 1)});
  }
}

void Reader::take_record(std::string_view record) {
  Cursor in(record);
  const std::uint32_t type = in.get<perf_event_header>().type;
  if (type < first_tool_record) {
    const std::uint64_t time = decoder_.time_of(record);
    latest_time_ = std::max(latest_time_, time);
    order_.push(time, record);
    if (order_.bytes_held() > max_bytes_held) release(end_of_time);
    return;
  }
  switch (type) {
    case attr_record: {
      const std::uint32_t attr_size = Cursor(in).u64() >> 32;
      if (attr_size < PERF_ATTR_SIZE_VER0) throw Malformed("an event's description is too short");
      const std::string_view attr = in.take(attr_size);
      return add_event(attr, in.rest());
    }
    case feature_record: {
      const auto feature = in.get<Feature>();
      return take_feature(feature, in);
    }
    case build_id_record: in = Cursor(record); return take_build_id(in);
    case event_update_record: return take_event_update(in);
    case finished_round_record: return finish_round();
    case compressed_record: return take_compressed(in.rest());
    case padded_compressed_record: return take_compressed(in.take(in.u64()));
    case auxtrace_record:
    case stat_record:
    case schedstat_record: return consumer_(Unread{type});
    default: return type > last_known_tool_record ? consumer_(Unread{type}) : void();
  }
}

void Reader::take_compressed(std::string_view bytes) {
  decompressor_.feed(bytes);
  for (std::string_view record = decompressor_.next(); !record.empty(); record = decompressor_.next()) {
    const std::uint32_t type = checked_header(record).type;
    if (type == compressed_record || type == padded_compressed_record) {
      throw Malformed("one compressed record holds another");
    }
    take_record(record);
  }
}

// A round is one pass over every CPU's buffer, so nothing to come is older than the round before.
void Reader::finish_round() { release(std::exchange(latest_of_last_round_, latest_time_)); }

void Reader::release(std::uint64_t last_time) {
  order_.release(last_time, [this](std::string_view record) { samples_.take(decoder_.decode(record)); });
}

}  // namespace lockfilter::perfdata
