#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "filter/attach/live_machine.hpp"
#include "kallsyms/struct_reader.hpp"

namespace lockfilter::session {

/// Finds the paths of the kernel's files in its memory. Asking a file system would wait for its locks.
class Paths {
 public:
  struct Path {
    std::string text;
    bool is_reachable = false;  ///< Whether opening that would give this very file.
  };

  explicit Paths(const LiveMachine& machine);

  /// One that is not mounted where we can see it reads "/etc/passwd on overlay". Empty if it cannot be read.
  Path of_dentry(Address dentry);
  /// Where it is mounted, or else its device.
  Path of_super_block(Address super_block);

 private:
  struct Mounts {
    std::chrono::steady_clock::time_point listed;
    std::vector<Address> ours;
  };

  const std::vector<Address>& mounts_of(Address super_block);
  /// From our root, or with no `mount` from that of the file system.
  std::optional<std::string> path_of(Address mount, Address dentry) const;
  Address root_of(Address mount) const { return structs_.read(mount, "mount", "mnt.mnt_root"); }
  bool is_covered(Address mount, Address dentry) const;
  std::optional<std::string> shortest_path(Address super_block, Address dentry);

  const LiveMachine& machine_;
  kallsyms::StructReader structs_;
  Address namespace_, root_mount_, root_dentry_;
  std::map<Address, Mounts> mounts_;  ///< By superblock.
};

}  // namespace lockfilter::session
