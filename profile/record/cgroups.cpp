#include "profile/record/cgroups.hpp"

#include <sys/stat.h>

#include <filesystem>

#include "filter/attach/cgroup.hpp"
#include "lockfilter/error.hpp"

namespace lockfilter::record {
namespace {

/// Beyond this, most are of cgroups that have gone.
constexpr std::size_t most_paths = 100'000;

void survey_folder(const std::string& root, const std::string& path,
                   std::unordered_map<std::uint64_t, std::string>& paths) {
  struct stat status {};
  if (::stat((root + path).c_str(), &status) == 0) paths[status.st_ino] = path.empty() ? "/" : path;
  std::error_code gone;
  for (std::filesystem::directory_iterator entry(root + path, gone), end; entry != end;
       entry.increment(gone)) {
    if (entry->is_directory(gone)) survey_folder(root, path + "/" + entry->path().filename().string(), paths);
  }
}

}  // namespace

void Cgroups::add(const perfdata::Cgroup& cgroup) {
  if (paths_.size() >= most_paths) paths_.clear();
  paths_[cgroup.id] = cgroup.path;
}

const std::string& Cgroups::path_of(std::uint64_t id) {
  if (!paths_.contains(id)) {
    if (paths_.size() >= most_paths) paths_.clear();
    survey();
  }
  return paths_[id];
}

void Cgroups::introduce(std::uint64_t id, perfdata::Writer& writer) {
  if (!introduced_.insert(id).second) return;
  if (const std::string& path = path_of(id); !path.empty()) writer.write(perfdata::Cgroup{id, path});
}

void Cgroups::survey() {
  try {
    survey_folder(cgroup_folder("/"), "", paths_);
  } catch (const Error&) {  // cgroup v2 is not mounted, so samples go without.
  }
}

}  // namespace lockfilter::record
