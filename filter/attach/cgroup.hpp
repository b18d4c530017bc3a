// Cgroups by path and by ID. Listing cgroupfs or the mounts would wait for the very locks that may be stuck,
// so these read the kernel's own tree.
#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>

#include "filter/attach/live_machine.hpp"

namespace lockfilter {

class CgroupTree {
 public:
  explicit CgroupTree(const LiveMachine& machine);

  /// 0 if there is none.
  std::uint64_t id_at(std::string_view path) const;
  /// Adds every cgroup's path by its ID. As in /proc, one outside our root starts with "/..".
  void list_into(std::unordered_map<std::uint64_t, std::string>& paths) const;

 private:
  std::vector<Address> children_of(Address cgroup) const;
  Address parent_of(Address cgroup) const;
  std::string name_of(Address cgroup) const;
  std::uint64_t id_of(Address cgroup) const;
  Address word_at(Address address) const { return machine_.memory().word_at(address); }
  void list_below(Address cgroup, const std::string& path, Address except,
                  std::unordered_map<std::uint64_t, std::string>& paths) const;

  const LiveMachine& machine_;
  Address parent_offset_, children_offset_, node_offset_, name_offset_, id_offset_;
  Address root_;
};

}  // namespace lockfilter
