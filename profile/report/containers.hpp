#pragma once

#include <map>
#include <string>
#include <string_view>

namespace lockfilter::report {

/// "namespace/name", by a pod's UID.
using PodNames = std::map<std::string, std::string, std::less<>>;

/// From the names of the folders in which the kubelet keeps its pods' logs. None if that does not answer.
PodNames read_pod_names(const std::string& folder = "/var/log/pods");

/// Such as "docker 3f2a9c1b07de" or "pod batch/nightly", by the ways in which runtimes name cgroups. Empty
/// for any other cgroup.
std::string container_of(std::string_view cgroup, const PodNames& pods = {});

}  // namespace lockfilter::report
