#pragma once

#include <unordered_map>
#include <unordered_set>

#include "filter/attach/cgroup.hpp"
#include "profile/perfdata/writer.hpp"

namespace lockfilter::record {

/// Puts in a recording the path of each cgroup that its samples are in.
class Cgroups {
 public:
  explicit Cgroups(const LiveMachine& machine) : tree_(machine) {}

  /// The kernel tells of new ones, which may be gone before we could look.
  void add(const perfdata::Cgroup& cgroup);
  /// Empty if it is not known.
  const std::string& path_of(std::uint64_t id);
  void introduce(std::uint64_t id, perfdata::Writer& writer);

 private:
  CgroupTree tree_;
  std::unordered_map<std::uint64_t, std::string> paths_;
  std::unordered_set<std::uint64_t> introduced_;
};

}  // namespace lockfilter::record
