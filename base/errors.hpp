#pragma once

#include <cerrno>
#include <string>
#include <string_view>

#include "base/text.hpp"
#include "lockfilter/error.hpp"

namespace lockfilter {

/// For a bad filter, argument or input file.
inline Error usage_error(const std::string& cause, std::string hint = {}, std::optional<Span> span = {}) {
  return {ErrorKind::usage, cause, std::move(hint), span};
}

/// For what this kernel, or this release, cannot do.
inline Error unsupported_error(const std::string& cause, std::string hint = {},
                               std::optional<Span> span = {}) {
  return {ErrorKind::unsupported, cause, std::move(hint), span};
}

/// "ACTION: No such file or directory", of the kind that suits the errno value `code`.
Error system_error(int code, std::string_view action, std::string hint = {});

/// The same for the current errno.
template <class... Arguments>
Error errno_error(fmt::format_string<Arguments...> action, const Arguments&... arguments) {
  const int code = errno;
  return system_error(code, formatted(action, arguments...));
}

}  // namespace lockfilter
