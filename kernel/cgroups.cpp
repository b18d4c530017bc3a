#include "kernel/cgroups.hpp"

namespace lockfilter::kernel {
namespace {

/// Beyond this, most are of cgroups that have gone.
constexpr std::size_t max_paths = 100'000;

}  // namespace

void Cgroups::add(std::uint64_t id, std::string path) {
  if (paths_.size() >= max_paths) paths_.clear();
  paths_[id] = std::move(path);
}

const std::string& Cgroups::path_of(std::uint64_t id) {
  if (!paths_.contains(id)) {
    if (paths_.size() >= max_paths) paths_.clear();
    tree_.list_into(paths_);
  }
  return paths_[id];
}

}  // namespace lockfilter::kernel
