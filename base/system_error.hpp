#pragma once

#include <cerrno>
#include <string>
#include <string_view>

#include "base/text.hpp"
#include "lockfilter/error.hpp"

namespace lockfilter {

/// "ACTION: No such file or directory", of the kind that suits the errno value `code`.
Error system_error(int code, std::string_view action, std::string hint = {});

/// The same for the current errno.
template <class... Arguments>
Error errno_error(fmt::format_string<Arguments...> action, const Arguments&... arguments) {
  const int code = errno;
  return system_error(code, formatted(action, arguments...));
}

}  // namespace lockfilter
