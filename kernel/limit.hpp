#pragma once

#include <string>

namespace lockfilter::kernel {

/// A setting of a cgroup that keeps tasks back. All is empty if it is not known.
struct Limit {
  std::string cgroup;  ///< The one that sets it, which may be above theirs.
  std::string file;    ///< "io.max"
  std::string value;   ///< As that file has it: "wbps=1048576".
  std::string disk;    ///< For a limit on I/O.

  /// What lies below a stacked device is not known. An empty name stands for any device.
  bool may_apply_to(const std::string& device) const {
    return !file.empty() && (device.empty() || device.starts_with(disk) || device.starts_with("dm-") ||
                             device.starts_with("md"));
  }
};

}  // namespace lockfilter::kernel
