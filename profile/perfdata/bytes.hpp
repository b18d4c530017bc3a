#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "lockfilter/error.hpp"

namespace lockfilter::perfdata {

/// Bytes that make no sense. The reader adds the file's name and the place.
struct Malformed : Error {
  explicit Malformed(const std::string& fault) : Error(ErrorKind::usage, fault) {}
};

/// Takes values off the front of untrusted bytes.
class Cursor {
 public:
  explicit Cursor(std::string_view bytes) : rest_(bytes) {}

  std::string_view take(std::uint64_t count, std::size_t size_of_each = 1) {
    if (count > rest_.size() / size_of_each) fall_short();
    const std::string_view taken = rest_.substr(0, count * size_of_each);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  template <class T>
  T get() {
    T value;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }
  std::uint32_t u32() { return get<std::uint32_t>(); }
  std::uint64_t u64() { return get<std::uint64_t>(); }
  /// The text before the first NUL in the next `size` bytes.
  std::string_view text(std::size_t size) {
    const std::string_view padded = take(size);
    return padded.substr(0, padded.find('\0'));
  }
  std::string_view last_text() { return text(rest_.size()); }
  std::string_view sized_text() { return text(u32()); }
  std::string_view rest() const { return rest_; }

 private:
  // Apart, so that take() is small enough to be inlined.
  [[noreturn, gnu::noinline]] static void fall_short() {
    throw Malformed("a record is too short for its fields");
  }

  std::string_view rest_;
};

template <class... Values>
void append(std::string& bytes, const Values&... values) {
  (bytes.append(reinterpret_cast<const char*>(&values), sizeof values), ...);
}

template <class T>
void overwrite(std::string& bytes, std::size_t offset, const T& value) {
  std::memcpy(bytes.data() + offset, &value, sizeof value);
}

constexpr std::size_t round_up(std::size_t size, std::size_t multiple = 8) {
  return (size + multiple - 1) / multiple * multiple;
}

/// `text`, and at least one NUL, up to a multiple of 8 bytes.
inline void append_padded(std::string& bytes, std::string_view text) {
  bytes.append(text).append(round_up(text.size() + 1) - text.size(), '\0');
}

inline void append_sized(std::string& bytes, std::string_view text) {
  append(bytes, static_cast<std::uint32_t>(round_up(text.size() + 1)));
  append_padded(bytes, text);
}

}  // namespace lockfilter::perfdata
