#include <gtest/gtest.h>

#include <cstdlib>

#include "base/file.hpp"
#include "base/text.hpp"
#include "profile/report/profile.hpp"

namespace lockfilter {
namespace {

TEST(PublicRecordings, HaveAsManySamplesAsPerfFinds) {
  const char* folder = std::getenv("LOCKFILTER_PERF_DATA");
  ASSERT_NE(folder, nullptr);
  const std::string table = read_file(concat(folder, "/samples.tsv"));
  std::size_t files = 0;
  for (const std::string_view line : split(table, '\n')) {
    if (line.starts_with('#')) continue;
    const auto cells = split(line, '\t');
    const std::string path = concat(folder, "/", cells.at(0));
    const report::Profile profile = report::read_profile(open_for_reading(path).get(), path);
    EXPECT_EQ(profile.samples, parse_unsigned(cells.at(1))) << path;
    for (const std::string& warning : profile.warnings)
      EXPECT_EQ(warning.find("truncated"), std::string::npos) << path;
    ++files;
  }
  EXPECT_GT(files, 0U);
}

}  // namespace
}  // namespace lockfilter
