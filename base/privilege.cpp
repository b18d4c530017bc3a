#include "base/privilege.hpp"

#include <linux/capability.h>
#include <sys/syscall.h>

#include <array>

#include "base/file.hpp"
#include "base/text.hpp"

namespace lockfilter {

bool has_capability(int capability) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  return ::syscall(SYS_capget, &header, sets.data()) == 0 &&
         (sets.at(CAP_TO_INDEX(capability)).effective & CAP_TO_MASK(capability)) != 0;
}

bool is_locked_down() {
  const std::string modes = try_read_file("/sys/kernel/security/lockdown").value_or("");
  return modes.find("[confidentiality]") != std::string::npos;
}

Error lockdown_error(std::string_view action) {
  return {ErrorKind::privilege,
          formatted("{}: kernel lockdown keeps the kernel's memory confidential", action),
          "boot with lockdown=integrity or none"};
}

}  // namespace lockfilter
