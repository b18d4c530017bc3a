#include "filter/attach/cgroup.hpp"

#include <linux/magic.h>
#include <mntent.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <array>
#include <memory>

#include "base/system_error.hpp"

namespace lockfilter {
namespace {

std::string cgroup_root() {
  const std::unique_ptr<FILE, int (*)(FILE*)> mounts{::setmntent("/proc/self/mounts", "re"), ::endmntent};
  mntent mount{};
  std::array<char, 4096> strings;
  while (mounts && ::getmntent_r(mounts.get(), &mount, strings.data(), strings.size()) != nullptr) {
    if (std::string_view(mount.mnt_type) == "cgroup2") return mount.mnt_dir;
  }
  throw Error(ErrorKind::unsupported, "cgroup v2 is not mounted", "select by pid, uid or comm instead");
}

bool is_cgroup(const std::string& folder) {
  struct statfs filesystem {};
  return ::statfs((folder + "/.").c_str(), &filesystem) == 0 && filesystem.f_type == CGROUP2_SUPER_MAGIC;
}

}  // namespace

std::string cgroup_folder(const std::string& path) {
  const std::string root = cgroup_root();
  std::string folder = concat(root, path.starts_with('/') ? "" : "/", path);
  if (is_cgroup(folder)) return folder;
  if (path.starts_with(root) && is_cgroup(path)) return path;
  throw Error(ErrorKind::usage, concat("there is no cgroup ", path, " under ", root),
              "the line of /proc/PID/cgroup that starts with 0:: has a process's");
}

std::uint64_t cgroup_id_of(const std::string& path) {
  struct stat status {};
  if (::stat(cgroup_folder(path).c_str(), &status) != 0) throw errno_error("cannot inspect cgroup ", path);
  return status.st_ino;
}

}  // namespace lockfilter
