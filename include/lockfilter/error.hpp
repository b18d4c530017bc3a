#pragma once

#include <cstddef>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

namespace lockfilter {

/// The values are the command's exit codes.
enum class ErrorKind {
  failure = 1,
  usage = 2,        ///< A bad filter, argument or input file.
  privilege = 3,    ///< It would work with more privilege.
  unsupported = 4,  ///< This kernel cannot do it.
};

/// The bytes [begin, end) of a filter's text.
struct Span {
  std::size_t begin = 0;
  std::size_t end = 0;
};

/// The one exception that lockfilter throws. what() names the cause.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message, std::string hint = {}, std::optional<Span> span = {})
      : std::runtime_error(message), kind_(kind), hint_(std::move(hint)), span_(span) {}

  ErrorKind kind() const noexcept { return kind_; }
  /// What to do about it. May be empty.
  const std::string& hint() const noexcept { return hint_; }
  /// The part of the filter at fault, if a part is.
  std::optional<Span> span() const noexcept { return span_; }

 private:
  ErrorKind kind_;
  std::string hint_;
  std::optional<Span> span_;
};

}  // namespace lockfilter
