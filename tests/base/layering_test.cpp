#include <gmock/gmock.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "base/file.hpp"
#include "base/text.hpp"

namespace lockfilter {
namespace {

namespace fs = std::filesystem;

// clang-format off
/// The folders that each may include from. All but the first three may also use those three.
const std::map<std::string, std::string> uses{
  {"include",            ""},
  {"base",               "include"},
  {"arch",               "include base"},

  // The library needs only these.
  {"grammar",            ""},
  {"kallsyms",           "grammar"},
  {"bpf/abi",            "grammar kallsyms"},
  {"bpf/kernel",         "grammar kallsyms bpf/abi"},
  {"bpf/track",          "bpf/abi bpf/kernel"},
  {"bpf/filter",         "bpf/abi bpf/kernel bpf/track"},
  {"filter/compile",     "grammar kallsyms bpf/abi"},
  {"filter/attach",      "kallsyms bpf/abi filter/compile"},
  {"filter/library",     ""},

  {"bpf/record",         "bpf/abi bpf/kernel bpf/track bpf/filter"},
  {"bpf/blame",          "bpf/abi bpf/kernel bpf/track"},
  {"bpf/why",            "bpf/abi bpf/kernel bpf/track"},
  {"bpf/watch",          "bpf/abi bpf/kernel bpf/track"},
  {"kernel",             "grammar kallsyms bpf/abi filter/compile filter/attach"},

  {"profile/perfdata",   "bpf/abi"},
  {"profile/unwind",     "profile/perfdata"},
  {"profile/report",     "kallsyms bpf/abi profile/perfdata profile/unwind"},
  {"profile/record",     "kallsyms bpf/abi filter/compile filter/attach kernel profile/perfdata profile/unwind"},

  // These four never touch the running kernel. Of "kernel" they use only its plain values.
  {"stalls/model",       "kallsyms bpf/abi kernel profile/report"},
  {"stalls/attribution", "kallsyms bpf/abi stalls/model"},
  {"stalls/output",      "kallsyms kernel profile/report stalls/model"},
  {"stalls/incidents",   "profile/report stalls/model stalls/attribution stalls/output"},

  {"stalls/tasks",       "kallsyms bpf/abi filter/attach kernel stalls/model"},
  {"stalls/kinds",       "kallsyms bpf/abi filter/attach stalls/model stalls/tasks"},
  {"stalls/snapshot",    "kernel stalls/model stalls/tasks stalls/kinds"},
  {"stalls/sample",      "grammar bpf/abi filter/compile filter/attach kernel profile/perfdata profile/unwind profile/report "
                         "profile/record stalls/model stalls/attribution stalls/output stalls/snapshot"},
  {"stalls/watch",       "kallsyms bpf/abi filter/attach kernel stalls/model stalls/incidents stalls/tasks stalls/kinds "
                         "stalls/attribution stalls/output stalls/snapshot stalls/sample"},
  {"cli",                "grammar kallsyms filter/compile filter/attach kernel profile/report profile/record stalls/output "
                         "stalls/incidents stalls/kinds stalls/snapshot stalls/sample stalls/watch"},
};
// clang-format on

std::set<std::string> used_by(const std::string& folder) {
  const std::set<std::string> common{"include", "base", "arch"};
  std::set<std::string> used = common.contains(folder) ? std::set<std::string>{} : common;
  for (const std::string_view each : split(uses.at(folder), ' ')) used.emplace(each);
  return used;
}

/// Empty if it is in none.
std::string folder_of(std::string_view path) {
  if (path.starts_with("lockfilter/")) return "include";
  const auto found =
      std::ranges::find_if(uses, [&](const auto& each) { return path.starts_with(each.first + "/"); });
  return found != uses.end() ? found->first : "";
}

void check_includes(const std::string& file) {
  const std::string source = read_file(LOCKFILTER_SOURCE_DIR "/" + file), folder = folder_of(file);
  ASSERT_NE(folder, "") << file;
  std::set<std::string> allowed = used_by(folder);
  allowed.insert(folder);
  for (const std::string_view line : split(source, '\n')) {
    if (!line.starts_with("#include ")) continue;
    const std::string_view header = line.substr(std::string_view("#include \"").size());
    EXPECT_TRUE(!line.ends_with('"') || allowed.contains(folder_of(header))) << file << ": " << line;
    EXPECT_TRUE(!header.starts_with("tao/") || folder == "grammar") << file << ": " << line;
  }
}

TEST(Layering, EachSourceIncludesOnlyWhatItsFolderMayUse) {
  std::set<std::string> tops, folders;
  for (const auto& [folder, unused] : uses) tops.insert(folder.substr(0, folder.find('/')));
  for (const std::string& top : tops) {
    for (const auto& entry : fs::recursive_directory_iterator(LOCKFILTER_SOURCE_DIR "/" + top)) {
      if (!std::set<fs::path>{".c", ".h", ".cpp", ".hpp"}.contains(entry.path().extension())) continue;
      const std::string file = entry.path().lexically_relative(LOCKFILTER_SOURCE_DIR);
      check_includes(file);
      folders.insert(folder_of(file));
    }
  }
  EXPECT_EQ(folders.size(), uses.size());
}

TEST(Layering, TheGraphHasNoCircle) {
  std::set<std::string> placed;
  for (std::size_t round = 0; round < uses.size(); ++round) {
    for (const auto& [folder, unused] : uses) {
      if (std::ranges::includes(placed, used_by(folder))) placed.insert(folder);
    }
  }
  for (const auto& [folder, unused] : uses) EXPECT_THAT(placed, testing::Contains(folder));
}

}  // namespace
}  // namespace lockfilter
