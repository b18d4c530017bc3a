#include "profile/report/containers.hpp"

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/helper_thread.hpp"
#include "base/text.hpp"

namespace lockfilter::report {
namespace {

bool is_hex(std::string_view text) {
  return text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

/// The folder is "podUID" under the cgroupfs driver. Under systemd it has "-podUID.slice", with underscores
/// for the UID's dashes. A static pod has a hash for a UID.
///
/// "kubepods" need not be in the path, which from inside another pod is such as "/../../podUID".
std::string pod_uid_in(std::string_view folder) {
  constexpr std::size_t hash_size = 32, uuid_size = 36;
  const std::size_t under_systemd = folder.find("-pod");
  if (under_systemd != std::string_view::npos && folder.find("kubepods") < under_systemd)
    folder = folder.substr(under_systemd + 1, folder.find(".slice", under_systemd) - under_systemd - 1);
  std::string uid(folder.starts_with("pod") ? folder.substr(3) : "");
  std::ranges::replace(uid, '_', '-');
  return (uid.size() == hash_size || uid.size() == uuid_size) && std::ranges::all_of(split(uid, '-'), is_hex)
             ? uid
             : "";
}

struct Container {
  std::string_view runtime, name;  ///< Both are empty if there is none.
  bool is_id = false;
};

Container container_in(std::string_view parent, std::string_view folder) {
  constexpr std::size_t whole_id = 64;
  constexpr std::pair<std::string_view, std::string_view> by_id[] = {{"docker-", "docker"},
                                                                     {"libpod-", "podman"},
                                                                     {"crio-", "cri-o"},
                                                                     {"cri-containerd-", "containerd"},
                                                                     {"nerdctl-", "nerdctl"}};
  if (folder.ends_with(".scope")) folder.remove_suffix(6);

  if (folder.size() == whole_id && is_hex(folder)) return {parent == "docker" ? parent : "", folder, true};
  for (const auto& [prefix, runtime] : by_id) {
    if (folder.starts_with(prefix) && folder.size() == prefix.size() + whole_id &&
        is_hex(folder.substr(prefix.size())))
      return {runtime, folder.substr(prefix.size()), true};
  }
  constexpr std::pair<std::string_view, std::string_view> by_name[] = {
      {"lxc.payload.", "lxc"}, {"crun-", "crun"}, {"runc-", "runc"}};
  for (const auto& [prefix, runtime] : by_name) {
    if (folder.starts_with(prefix)) return {runtime, folder.substr(prefix.size())};
  }
  return parent == "machine.slice" && folder.starts_with("machine-") ? Container{"machine", folder.substr(8)}
                                                                     : Container{};
}

std::string runtime_and_name(std::string_view parent, std::string_view folder) {
  constexpr std::size_t short_id = 12;
  const auto [runtime, name, is_id] = container_in(parent, folder);
  return runtime.empty() ? "" : formatted("{} {}", runtime, is_id ? name.substr(0, short_id) : name);
}

bool is_cgroup_of(std::string_view name, std::string_view parent, std::string_view folder,
                  const PodNames& pods) {
  if (const std::string uid = pod_uid_in(folder); !uid.empty())
    return uid == name || (pods.contains(uid) && pods.at(uid) == name);
  const bool is_unit =
      std::ranges::any_of(std::array{".service", ".scope", ".slice", ".socket", ".mount", ".swap"},
                          [&](const char* type) { return name.ends_with(type); });
  if (folder == (is_unit ? std::string(name) : formatted("{}.service", name))) return true;

  // kubectl gives an ID with its runtime, as "containerd://ID".
  if (const std::size_t scheme = name.find("://"); scheme != std::string_view::npos)
    name.remove_prefix(scheme + 3);
  constexpr std::size_t shortest_id = 4;
  const Container container = container_in(parent, folder);
  return container.is_id ? name.size() >= shortest_id && container.name.starts_with(name)
                         : !name.empty() && container.name == name;
}

}  // namespace

PodNames read_pod_names(const std::string& folder) {
  const auto list = [folder] {
    PodNames pods;
    std::error_code absent;
    for (const auto& entry : std::filesystem::directory_iterator(folder, absent)) {
      const std::string name = entry.path().filename();
      if (const auto parts = split(name, '_'); parts.size() == 3)
        pods.emplace(parts[2], formatted("{}/{}", parts[0], parts[1]));
    }
    return pods;
  };
  return HelperThread().try_call(list).value_or(PodNames{});
}

std::string container_of(std::string_view cgroup, const PodNames& pods) {
  std::string container;
  std::string_view parent;
  for (const std::string_view folder : split(cgroup, '/')) {
    if (const std::string uid = pod_uid_in(folder); !uid.empty()) {
      const auto name = pods.find(uid);
      return "pod " + (name != pods.end() ? name->second : uid);
    }
    if (container.empty()) container = runtime_and_name(parent, folder);
    parent = folder;
  }
  return container;
}

std::vector<std::string> cgroups_named(std::string_view name, const std::vector<std::string>& paths,
                                       const PodNames& pods) {
  std::vector<std::string> named;
  for (const std::string& path : paths) {
    const std::vector<std::string_view> folders = split(path, '/');
    if (!folders.empty() &&
        is_cgroup_of(name, folders.size() > 1 ? folders.end()[-2] : "", folders.back(), pods))
      named.push_back(path);
  }
  // A container may run units of the same names as the host's.
  const auto is_inside_container = [](const std::string& path) {
    const bool is_unit = path.ends_with(".service") || path.ends_with(".slice");
    return is_unit && !container_of(path.substr(0, path.rfind('/'))).empty();
  };
  if (!std::ranges::all_of(named, is_inside_container)) std::erase_if(named, is_inside_container);
  std::ranges::sort(named);
  return named;
}

}  // namespace lockfilter::report
