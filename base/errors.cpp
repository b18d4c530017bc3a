#include "base/errors.hpp"

#include <system_error>

namespace lockfilter {

Error system_error(int code, std::string_view action, std::string hint) {
  const bool denied = code == EPERM || code == EACCES;
  if (code == EMFILE) hint = "raise the limit on open files with ulimit -n";
  return {denied ? ErrorKind::privilege : ErrorKind::failure,
          formatted("{}: {}", action, std::generic_category().message(code)), std::move(hint)};
}

}  // namespace lockfilter
