#pragma once

#include <cstdint>
#include <string>

namespace lockfilter {

/// The folder of a cgroup, given as its path from the root of cgroup v2 or as that folder itself.
std::string cgroup_folder(const std::string& path);

std::uint64_t cgroup_id_of(const std::string& path);

}  // namespace lockfilter
