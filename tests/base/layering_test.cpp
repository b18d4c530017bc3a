#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>

#include "base/file.hpp"
#include "base/text.hpp"

namespace lockfilter {
namespace {

/// A folder may include from itself and from those before it.
const std::vector<std::string> layers{"include",
                                      "base",
                                      "arch",
                                      "grammar",
                                      "kallsyms",
                                      "bpf/abi",
                                      "bpf/kernel",
                                      "bpf/track",
                                      "bpf/filter",
                                      "bpf/record",
                                      "bpf/blame",
                                      "bpf/why",
                                      "bpf/watch",
                                      "filter/compile",
                                      "filter/attach",
                                      "filter/library",
                                      "session",
                                      "profile/perfdata",
                                      "profile/unwind",
                                      "profile/record",
                                      "profile/report",
                                      "waits",
                                      "why",
                                      "blame",
                                      "watch",
                                      "incidents",
                                      "cli"};

std::size_t layer_of(std::string_view path) {
  if (path.starts_with("lockfilter/")) return 0;
  return std::ranges::find_if(layers, [&](const auto& layer) { return path.starts_with(layer + "/"); }) -
         layers.begin();
}

void check_includes(const std::string& file, std::size_t layer) {
  const std::string source = read_file(file);
  for (const std::string_view line : split(source, '\n')) {
    if (!line.starts_with("#include ")) continue;
    const std::string_view header = line.substr(std::string_view("#include \"").size());
    if (line.ends_with('"')) {
      EXPECT_LE(layer_of(header), layer) << file << ": " << line;
    }
    // Blame tracks, and evaluates no filter. the attributor does no I/O.
    if (layers[layer] == "bpf/blame" || layers[layer] == "waits") {
      for (const char* folder : {"bpf/filter/", "bpf/record/", "filter/", "profile/record/"})
        EXPECT_FALSE(header.starts_with(folder)) << file << ": " << line;
    }
    if (header.starts_with("tao/")) {
      EXPECT_EQ(layers[layer], "grammar") << file << ": " << line;
    }
  }
}

TEST(Layering, IncludesPointUpOnly) {
  std::size_t files = 0;
  for (std::size_t layer = 0; layer < layers.size(); ++layer) {
    std::error_code absent;
    const std::string folder = LOCKFILTER_SOURCE_DIR "/" + layers[layer];
    for (const auto& entry : std::filesystem::recursive_directory_iterator(folder, absent)) {
      if (!entry.is_regular_file()) continue;
      check_includes(entry.path(), layer);
      ++files;
    }
  }
  EXPECT_GT(files, layers.size());
}

}  // namespace
}  // namespace lockfilter
