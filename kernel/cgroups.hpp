#pragma once

#include <unordered_map>

#include "filter/attach/cgroup.hpp"

namespace lockfilter::kernel {

/// The paths of cgroups, which are remembered after they have gone.
class Cgroups {
 public:
  explicit Cgroups(const LiveMachine& machine) : tree_(machine) {}

  /// Remembers a cgroup that the kernel has told of, which may be gone before we could look.
  void add(std::uint64_t id, std::string path);
  /// Empty if it is not known.
  const std::string& path_of(std::uint64_t id);

 private:
  CgroupTree tree_;
  std::unordered_map<std::uint64_t, std::string> paths_;
};

}  // namespace lockfilter::kernel
