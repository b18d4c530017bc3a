#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "filter/attach/kernel_paths.hpp"

namespace lockfilter::kernel {

/// Finds the paths of the kernel's files in its memory. Asking a file system would wait for its locks.
class Paths {
 public:
  struct Path {
    std::string text;
    bool is_reachable = false;  ///< Whether opening that would give this very file.
  };

  explicit Paths(const LiveMachine& machine);

  /// Its path, or "/etc/passwd on overlay" if we cannot see its mount. Empty if it cannot be read.
  Path of_dentry(Address dentry);
  /// Where it is mounted, or else its device.
  Path of_super_block(Address super_block);

 private:
  struct Mounts {
    std::chrono::steady_clock::time_point listed;
    std::vector<Address> ours;
  };

  const std::vector<Address>& mounts_of(Address super_block);
  bool is_covered(Address mount, Address dentry) const;
  std::optional<std::string> shortest_path(Address super_block, Address dentry);

  const LiveMachine& machine_;
  kallsyms::StructReader structs_;
  KernelPaths paths_;
  Address namespace_;
  std::map<Address, Mounts> mounts_;  ///< By superblock.
};

}  // namespace lockfilter::kernel
