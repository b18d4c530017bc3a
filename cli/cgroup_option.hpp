// -G, which takes a cgroup's path or the name of whatever has that cgroup.
#pragma once

#include "cli/command.hpp"

namespace lockfilter::cli {

Option cgroup_option(std::vector<std::string>& cgroups);
/// Replaces the names of systemd's units, of containers and of pods with the paths of their cgroups.
void resolve_cgroups(std::vector<std::string>& cgroups);

}  // namespace lockfilter::cli
