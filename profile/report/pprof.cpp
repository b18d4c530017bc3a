#include <zlib.h>

#include <protozero/pbf_writer.hpp>
#include <unordered_map>

#include "base/text.hpp"
#include "lockfilter/error.hpp"
#include "profile/report/formats.hpp"

namespace lockfilter::report {
namespace {

using protozero::pbf_writer;

// Field numbers of pprof's profile.proto.
// clang-format off
namespace in_profile { enum { sample_type = 1, sample, mapping, location, function, string_table, duration = 10, comment = 13 }; }
namespace in_value_type { enum { type = 1, unit }; }
namespace in_sample { enum { location_id = 1, value, label }; }
namespace in_label { enum { key = 1, text }; }
namespace in_mapping { enum { id = 1, filename = 5, has_functions = 7 }; }
namespace in_location { enum { id = 1, mapping_id, line = 4 }; }
namespace in_line { enum { function_id = 1, line }; }
namespace in_function { enum { id = 1, name, filename = 4 }; }
// clang-format on

/// Strings, mappings and locations are each written when first referred to.
class ProfileMessage {
 public:
  ProfileMessage() { string_index(""); }

  void add_sample_type(const std::string& type, const std::string& unit) {
    const std::int64_t type_index = string_index(type), unit_index = string_index(unit);
    pbf_writer message(profile_, in_profile::sample_type);
    message.add_int64(in_value_type::type, type_index);
    message.add_int64(in_value_type::unit, unit_index);
  }

  void add_sample(const Row& row, const Keys& keys) {
    std::vector<std::uint64_t> locations;
    for (const Frame* frame : *row.stack) locations.push_back(location_id(frame));
    std::vector<std::pair<std::int64_t, std::int64_t>> labels;
    for (const Key key : keys) {
      const std::string value = value_of(row, key);
      if (!value.empty()) labels.emplace_back(string_index(std::string(name_of(key))), string_index(value));
    }
    const auto values = {row.samples, row.weight};

    pbf_writer sample(profile_, in_profile::sample);
    sample.add_packed_uint64(in_sample::location_id, locations.begin(), locations.end());
    sample.add_packed_uint64(in_sample::value, values.begin(), values.end());
    for (const auto& [key, text] : labels) {
      pbf_writer label(sample, in_sample::label);
      label.add_int64(in_label::key, key);
      label.add_int64(in_label::text, text);
    }
  }

  void add_comment(const std::string& text) { profile_.add_int64(in_profile::comment, string_index(text)); }
  void set_duration(std::uint64_t nanoseconds) { profile_.add_uint64(in_profile::duration, nanoseconds); }
  const std::string& bytes() const { return bytes_; }

 private:
  std::int64_t string_index(const std::string& text) {
    const auto [entry, is_new] = strings_.try_emplace(text, strings_.size());
    if (is_new) profile_.add_string(in_profile::string_table, text);
    return entry->second;
  }

  std::uint64_t mapping_id(const std::string& file) {
    const auto [entry, is_new] = mappings_.try_emplace(file, mappings_.size() + 1);
    if (is_new) {
      const std::int64_t name = string_index(file);
      pbf_writer mapping(profile_, in_profile::mapping);
      mapping.add_uint64(in_mapping::id, entry->second);
      mapping.add_int64(in_mapping::filename, name);
      mapping.add_bool(in_mapping::has_functions, true);
    }
    return entry->second;
  }

  /// A frame is one location and one function, which share the ID.
  std::uint64_t location_id(const Frame* frame) {
    const auto [entry, is_new] = locations_.try_emplace(frame, locations_.size() + 1);
    const std::uint64_t id = entry->second;
    if (!is_new) return id;
    const std::int64_t name = string_index(frame->function), source = string_index(frame->source);
    const std::uint64_t mapping = mapping_id(frame->file);
    {
      pbf_writer function(profile_, in_profile::function);
      function.add_uint64(in_function::id, id);
      function.add_int64(in_function::name, name);
      if (source != 0) function.add_int64(in_function::filename, source);
    }
    pbf_writer location(profile_, in_profile::location);
    location.add_uint64(in_location::id, id);
    location.add_uint64(in_location::mapping_id, mapping);
    pbf_writer line(location, in_location::line);
    line.add_uint64(in_line::function_id, id);
    if (frame->line != 0) line.add_int64(in_line::line, frame->line);
    return id;
  }

  std::string bytes_;
  pbf_writer profile_{bytes_};
  std::unordered_map<std::string, std::int64_t> strings_;
  std::unordered_map<std::string, std::uint64_t> mappings_;
  std::unordered_map<const Frame*, std::uint64_t> locations_;
};

std::string gzipped(const std::string& bytes) {
  constexpr int gzip_wrapper = 16, memory_level = 8;
  z_stream stream{};
  if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, MAX_WBITS + gzip_wrapper, memory_level,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  std::string out(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef*>(out.data());
  stream.avail_out = out.size();
  const int result = deflate(&stream, Z_FINISH);
  out.resize(stream.total_out);
  deflateEnd(&stream);
  if (result != Z_STREAM_END)
    throw Error(ErrorKind::failure, formatted("cannot compress: {}", zError(result)));
  return out;
}

}  // namespace

std::string pprof(const Profile& profile, const Metric& metric, const Keys& keys) {
  ProfileMessage message;
  message.add_sample_type("samples", "count");
  message.add_sample_type(metric.is_time ? "time" : metric.name, metric.is_time ? "nanoseconds" : "count");
  Keys with_stack = keys;
  with_stack.push_back(Key::stack);
  for (const Row& row : group_by(metric.rows, with_stack)) message.add_sample(row, keys);
  if (profile.duration_ns) message.set_duration(*profile.duration_ns);
  if (!profile.filter.empty()) message.add_comment(profile.filter);
  for (const std::string& warning : profile.warnings) message.add_comment("warning: " + printable(warning));
  return gzipped(message.bytes());
}

}  // namespace lockfilter::report
