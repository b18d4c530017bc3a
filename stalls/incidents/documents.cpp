#include "stalls/incidents/documents.hpp"

#include <zlib.h>

#include <array>
#include <filesystem>
#include <memory>

#include "base/errors.hpp"
#include "base/file.hpp"

namespace lockfilter::stalls::incidents {
namespace {

constexpr std::size_t largest_unpacked = 256 << 20, largest_document = 64 << 20, deepest_nesting = 32;
constexpr std::string_view gzip_magic = "\x1f\x8b", recording_magic = "PERFILE2", utf8_mark = "\xef\xbb\xbf",
                           little_endian_mark = "\xff\xfe", big_endian_mark = "\xfe\xff", blanks = " \t\r\n";

bool is_utf16(std::string_view bytes) {
  return bytes.starts_with(little_endian_mark) || bytes.starts_with(big_endian_mark);
}

bool may_be_json(std::string_view start) {
  const std::size_t first = start.find_first_not_of(blanks);
  return is_utf16(start) || start.starts_with(utf8_mark) || first == std::string_view::npos ||
         start[first] == '{' || start[first] == '[';
}

void check_start(std::string_view start, bool was_gzipped) {
  if (start.starts_with(recording_magic)) {
    throw usage_error(was_gzipped ? "it is a gzipped recording" : "it is a recording",
                      was_gzipped ? "unpack it with gunzip" : "give it to report alone");
  }
  if (!may_be_json(start))
    throw usage_error("it is not JSON", "unpack an archive, or any compression but gzip, first");
}

std::string gunzipped(std::string_view packed) {
  z_stream stream{.next_in = reinterpret_cast<const Bytef*>(packed.data()),
                  .avail_in = static_cast<uInt>(packed.size())};
  constexpr int expect_gzip = 16;
  if (inflateInit2(&stream, MAX_WBITS + expect_gzip) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_streamp)> end(&stream, ::inflateEnd);
  std::string plain;
  std::array<char, 1 << 16> chunk;
  for (int status = Z_OK; status != Z_STREAM_END || stream.avail_in > 0;) {
    // Gzipped files can be concatenated.
    if (status == Z_STREAM_END) ::inflateReset(&stream);
    stream.next_out = reinterpret_cast<Bytef*>(chunk.data());
    stream.avail_out = chunk.size();
    status = ::inflate(&stream, Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END)
      throw usage_error(formatted("its gzip is damaged: {}", stream.msg ? stream.msg : "it breaks off"));
    const std::string_view more(chunk.data(), chunk.size() - stream.avail_out);
    if (plain.empty()) check_start(more, true);
    if (plain.size() + more.size() > largest_unpacked)
      throw usage_error(formatted("it unpacks to more than the limit of {} MiB", largest_unpacked >> 20));
    plain += more;
  }
  return plain;
}

/// PowerShell's ">" writes UTF-16.
std::string from_utf16(std::string_view bytes) {
  const std::size_t high = bytes.starts_with(little_endian_mark) ? 1 : 0;
  std::u16string units(bytes.size() / 2, 0);
  for (std::size_t i = 0; i < units.size(); ++i) {
    units[i] = static_cast<unsigned char>(bytes[2 * i + high]) << 8 |
               static_cast<unsigned char>(bytes[2 * i + 1 - high]);
  }
  try {
    // A static binary has no modules for iconv.
    return std::filesystem::path(units).native();
  } catch (const std::filesystem::filesystem_error&) {
    throw usage_error("it is damaged: it starts as UTF-16, and does not go on so");
  }
}

std::size_t end_of_object(std::string_view json, std::size_t begin) {
  const std::size_t end = std::min(json.size(), begin + largest_document);
  std::size_t depth = 0;
  bool is_in_string = false;
  for (std::size_t at = begin; at < end; ++at) {
    const char c = json[at];
    if (c == '"') is_in_string = !is_in_string;
    if (is_in_string) {
      if (c == '\\') ++at;
    } else if (c == '{' || c == '[') {
      if (++depth > deepest_nesting)
        throw usage_error(formatted("it is nested deeper than the limit of {}", deepest_nesting));
    } else if (c == '}' || c == ']') {
      if (--depth == 0) return at + 1;
    }
  }
  if (end == json.size()) throw usage_error(formatted("it is damaged: its JSON breaks off at byte {}", end));
  throw usage_error(
      formatted("it is larger than {} MiB, which is the limit for a report", largest_document >> 20));
}

}  // namespace

Source Source::peek(int fd, std::string name) {
  std::string start = read_at_most(fd, recording_magic.size(), name);
  return {fd, std::move(name), std::move(start)};
}

bool Source::is_meant_as_reports() const {
  if (start.starts_with(recording_magic)) return false;
  const bool has_such_name =
      std::filesystem::path(name).filename().native().find(".json") != std::string::npos;
  return has_such_name || start.starts_with(gzip_magic) || (!start.empty() && may_be_json(start));
}

std::string Source::read_json() const {
  const bool is_gzipped = start.starts_with(gzip_magic);
  if (!is_gzipped) check_start(start, false);
  std::string bytes = start + read_rest(fd, "it");
  if (is_gzipped) bytes = gunzipped(bytes);
  if (bytes.find_first_not_of(blanks) == std::string::npos) throw usage_error("it is empty");
  return is_utf16(bytes) ? from_utf16(bytes) : std::move(bytes);
}

void for_each_document(std::string_view json, const std::function<void(std::string_view)>& take) {
  bool is_in_array = false;
  for (std::size_t at = 0; at < json.size(); ++at) {
    const char c = json[at];
    if (c == '{') {
      const std::size_t end = end_of_object(json, at);
      take(json.substr(at, end - at));
      at = end - 1;
    } else if (c == (is_in_array ? ']' : '[')) {
      is_in_array = !is_in_array;
    } else if (json.substr(at).starts_with(utf8_mark)) {
      at += utf8_mark.size() - 1;
    } else if (blanks.find(c) == std::string_view::npos && !(is_in_array && c == ',')) {
      throw usage_error(formatted("it is damaged: no report starts at byte {}", at));
    }
  }
  if (is_in_array) throw usage_error("it is damaged: its array breaks off");
}

}  // namespace lockfilter::stalls::incidents
