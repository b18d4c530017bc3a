#pragma once

#include <cerrno>
#include <string>
#include <string_view>

#include "base/text.hpp"
#include "lockfilter/error.hpp"

namespace lockfilter {

/// "ACTION: No such file or directory", of the kind that suits the errno value `code`.
Error system_error(int code, std::string_view action, std::string hint = {});

/// The same for the current errno, with the action given in parts.
template <class... Parts>
Error errno_error(const Parts&... action) {
  const int code = errno;
  return system_error(code, concat(action...));
}

}  // namespace lockfilter
