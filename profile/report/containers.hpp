#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace lockfilter::report {

/// "namespace/name", by a pod's UID.
using PodNames = std::map<std::string, std::string, std::less<>>;

/// From the names of the folders in which the kubelet keeps its pods' logs. None if that does not answer.
PodNames read_pod_names(const std::string& folder = "/var/log/pods");

/// Such as "docker 3f2a9c1b07de" or "pod batch/nightly", by the ways in which runtimes name cgroups. Empty
/// for any other cgroup.
std::string container_of(std::string_view cgroup, const PodNames& pods = {});

/// Those of `paths` that are the cgroup of a systemd unit, of a container or of a pod with that name. A
/// container goes by the start of its ID. Units inside containers count only if there is no other.
std::vector<std::string> cgroups_named(std::string_view name, const std::vector<std::string>& paths,
                                       const PodNames& pods);

}  // namespace lockfilter::report
