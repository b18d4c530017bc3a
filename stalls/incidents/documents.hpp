// From the bytes of a file, as users keep it, to the JSON of each report in it.
#pragma once

#include <functional>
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

/// Gives `take` the JSON objects that follow one another, or that are the elements of arrays. Throws at one
/// that is cut short, too large or too deep, so that a parser need not fear it.
void for_each_document(std::string_view json, const std::function<void(std::string_view)>& take);

}  // namespace lockfilter::stalls::incidents
