#include "profile/report/containers.hpp"

#include <algorithm>
#include <filesystem>

#include "base/helper_thread.hpp"
#include "base/text.hpp"

namespace lockfilter::report {
namespace {

bool is_hex(std::string_view text) {
  return text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

/// "kubepods-burstable-podUID.slice" under systemd, which turns its dashes to underscores, and else "podUID".
std::string pod_uid_in(std::string_view folder) {
  if (folder.ends_with(".slice")) folder = folder.substr(0, folder.rfind('.')).substr(folder.rfind('-') + 1);
  std::string uid(folder.starts_with("pod") && folder.size() >= 35 ? folder.substr(3) : "");
  std::ranges::replace(uid, '_', '-');
  return uid;
}

std::string runtime_and_name(std::string_view parent, std::string_view folder) {
  constexpr std::size_t whole_id = 64, short_id = 12;
  constexpr std::pair<std::string_view, std::string_view> by_id[] = {{"docker-", "docker"},
                                                                     {"libpod-", "podman"},
                                                                     {"crio-", "cri-o"},
                                                                     {"cri-containerd-", "containerd"},
                                                                     {"nerdctl-", "nerdctl"}};
  if (folder.ends_with(".scope")) folder.remove_suffix(6);

  if (parent == "docker" && folder.size() == whole_id && is_hex(folder))
    return concat("docker ", folder.substr(0, short_id));
  for (const auto& [prefix, runtime] : by_id) {
    if (folder.starts_with(prefix) && folder.size() == prefix.size() + whole_id &&
        is_hex(folder.substr(prefix.size())))
      return concat(runtime, " ", folder.substr(prefix.size(), short_id));
  }
  constexpr std::pair<std::string_view, std::string_view> by_name[] = {
      {"lxc.payload.", "lxc"}, {"crun-", "crun"}, {"runc-", "runc"}};
  for (const auto& [prefix, runtime] : by_name) {
    if (folder.starts_with(prefix)) return concat(runtime, " ", folder.substr(prefix.size()));
  }
  return parent == "machine.slice" && folder.starts_with("machine-") ? concat("machine ", folder.substr(8))
                                                                     : "";
}

}  // namespace

PodNames read_pod_names(const std::string& folder) {
  const auto list = [folder] {
    PodNames pods;
    std::error_code absent;
    for (const auto& entry : std::filesystem::directory_iterator(folder, absent)) {
      const std::string name = entry.path().filename();
      if (const auto parts = split(name, '_'); parts.size() == 3)
        pods.emplace(parts[2], concat(parts[0], "/", parts[1]));
    }
    return pods;
  };
  return HelperThread().try_call(list).value_or(PodNames{});
}

std::string container_of(std::string_view cgroup, const PodNames& pods) {
  const bool is_kubernetes = cgroup.find("kubepods") != std::string_view::npos;
  std::string container;
  std::string_view parent;
  for (const std::string_view folder : split(cgroup, '/')) {
    if (const std::string uid = is_kubernetes ? pod_uid_in(folder) : ""; !uid.empty()) {
      const auto name = pods.find(uid);
      return "pod " + (name != pods.end() ? name->second : uid);
    }
    if (container.empty()) container = runtime_and_name(parent, folder);
    parent = folder;
  }
  return container;
}

}  // namespace lockfilter::report
