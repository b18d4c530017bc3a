// From the bytes of a file, as users keep it, to the JSON of each report in it.
#pragma once

#include <string>
#include <string_view>

namespace lockfilter::stalls::incidents {

/// A file or a pipe, whose first few bytes have been read to tell reports from a recording.
struct Source {
  /// `fd` stays the caller's. `name` is for messages.
  static Source peek(int fd, std::string name);

  /// By its start or its name.
  bool is_meant_as_reports() const;
  /// All of it, unpacked and in UTF-8. Throws if it is not JSON, or is too large.
  std::string read_json() const;

  int fd = -1;
  std::string name, start;
};

/// JSON objects that follow one another, or that are the elements of arrays.
class Documents {
 public:
  explicit Documents(std::string_view json) : json_(json) {}

  /// Empty at the end. Throws if it is cut short, too large or too deep, so that a parser need not fear it.
  std::string_view next();

 private:
  std::size_t end_of_object() const;

  std::string_view json_;
  std::size_t position_ = 0;
  bool is_in_array_ = false;
};

}  // namespace lockfilter::stalls::incidents
