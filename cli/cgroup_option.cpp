#include "cli/cgroup_option.hpp"

#include "base/errors.hpp"
#include "filter/attach/cgroup.hpp"
#include "profile/report/containers.hpp"

namespace lockfilter::cli {
namespace {

std::string cgroup_named(const std::string& name, const CgroupTree& tree) {
  std::unordered_map<std::uint64_t, std::string> by_id;
  tree.list_into(by_id);
  std::vector<std::string> paths;
  paths.reserve(by_id.size());
  for (auto& [id, path] : by_id) paths.push_back(std::move(path));
  const bool may_be_pod = name.find('/') != std::string::npos;
  std::vector<std::string> found =
      report::cgroups_named(name, paths, may_be_pod ? report::read_pod_names() : report::PodNames{});
  // The tree also has cgroups that were removed, such as those of a unit's earlier runs.
  found.erase(std::unique(found.begin(), found.end()), found.end());
  std::erase_if(found, [&](const std::string& path) { return tree.id_at(path) == 0; });
  if (found.empty()) {
    throw usage_error(
        formatted("there is no cgroup {}, and no unit, container or pod of that name runs", name),
        "give a cgroup's path, a systemd unit, a container's ID, or a pod as NAMESPACE/NAME");
  }
  if (found.size() > 1) {
    throw usage_error(formatted("{} could be any of {}", name, first_few(found, ", ")),
                      "give one of those paths");
  }
  return found.front();
}

}  // namespace

Option cgroup_option(std::vector<std::string>& cgroups) {
  return {"-G,--cgroup", "NAME,...",
          "Only tasks in these cgroups, systemd units, containers (by ID) or pods (as NAMESPACE/NAME)",
          list_into(cgroups, "-G")};
}

void resolve_cgroups(std::vector<std::string>& cgroups) {
  const auto is_path = [](const std::string& name) { return name.starts_with('/'); };
  if (std::ranges::all_of(cgroups, is_path)) return;
  const auto machine = LiveMachine::open("");
  const CgroupTree tree(*machine);
  for (std::string& name : cgroups) {
    if (!is_path(name) && tree.id_at(name) == 0) name = cgroup_named(name, tree);
  }
}

}  // namespace lockfilter::cli
