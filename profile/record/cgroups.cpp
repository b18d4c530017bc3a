#include "profile/record/cgroups.hpp"

namespace lockfilter::record {
namespace {

/// Beyond this, most are of cgroups that have gone.
constexpr std::size_t most_paths = 100'000;

}  // namespace

void Cgroups::add(const perfdata::Cgroup& cgroup) {
  if (paths_.size() >= most_paths) paths_.clear();
  paths_[cgroup.id] = cgroup.path;
}

const std::string& Cgroups::path_of(std::uint64_t id) {
  if (!paths_.contains(id)) {
    if (paths_.size() >= most_paths) paths_.clear();
    tree_.list_into(paths_);
  }
  return paths_[id];
}

void Cgroups::introduce(std::uint64_t id, perfdata::Writer& writer) {
  if (!introduced_.insert(id).second) return;
  if (const std::string& path = path_of(id); !path.empty()) writer.write(perfdata::Cgroup{id, path});
}

}  // namespace lockfilter::record
