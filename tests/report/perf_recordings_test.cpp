// Recordings that perf itself made, held against what perf shows of them.
#include <gmock/gmock.h>

#include "base/file.hpp"
#include "base/text.hpp"
#include "profile/perfdata/bytes.hpp"
#include "tests/report/story.hpp"
#include "tests/support/scratch.hpp"

namespace lockfilter::test {
namespace {

const std::string of_perf_7_3 = LOCKFILTER_SOURCE_DIR "/tests/report/perf-7.3/";

/// Each line of the folder's samples.tsv has a file, its count of samples and, if known, the sum of their
/// periods.
void expect_as_perf_shows(const std::string& folder) {
  const std::string table = read_file(folder + "/samples.tsv");
  std::size_t files = 0;
  for (const std::string_view line : split(table, '\n')) {
    if (line.starts_with('#')) continue;
    const auto cells = split(line, '\t');
    const report::Profile profile = profile_of(formatted("{}/{}", folder, cells.at(0)));
    EXPECT_EQ(profile.samples, parse_unsigned(cells.at(1))) << line;
    std::uint64_t periods = 0;
    for (const report::Metric& metric : profile.metrics) periods += metric.weight;
    EXPECT_TRUE(cells.size() == 2 || periods == parse_unsigned(cells[2])) << line << ": " << periods;
    EXPECT_THAT(
        profile.warnings,
        testing::Each(testing::Not(testing::ContainsRegex("truncated|left out [0-9]+ records of type"))))
        << line;
    ++files;
  }
  EXPECT_GT(files, 0U);
}

TEST(PerfsRecordings, HaveTheSamplesThatPerfFinds) {
  expect_as_perf_shows(of_perf_7_3);
  // More of them, such as public ones by other versions of perf.
  if (const char* folder = std::getenv("LOCKFILTER_PERF_DATA")) expect_as_perf_shows(folder);
}

TEST(PerfsRecordings, TimeOffTheCpuBelongsToTheSleeper) {
  const report::Profile profile = profile_of(of_perf_7_3 + "off-cpu.data");
  std::uint64_t asleep = 0;
  for (const report::Row& row : profile.metrics.at(0).rows)
    asleep += row.comm == "sleep" && !row.state ? row.weight : 0;
  EXPECT_GE(asleep, 320'000'000);
}

TEST(PerfsRecordings, DeferredUserFramesJoinTheirSamples) {
  const report::Profile profile = profile_of(of_perf_7_3 + "deferred.data");
  const report::Stack& heaviest = *profile.metrics.at(0).rows.at(0).stack;
  EXPECT_TRUE(heaviest.front()->in_kernel);
  EXPECT_THAT(heaviest,
              testing::Contains(testing::Field(&report::Frame::file, testing::HasSubstr("libc.so"))));
}

TEST(PerfsRecordings, EachMemberOfAGroupHasItsSamples) {
  EXPECT_THAT(
      profile_of(of_perf_7_3 + "group.data").metrics,
      testing::ElementsAre(testing::Field(&report::Metric::name, testing::StartsWith("cpu-clock")),
                           testing::Field(&report::Metric::name, testing::StartsWith("page-faults"))));
}

TEST(PerfsRecordings, ARecordOfAnUnknownTypeIsCounted) {
  const Scratch scratch;
  std::string bytes = read_file(write_story(scratch.path("story"), /*finished=*/false));
  perfdata::append(bytes, perf_event_header{100, 0, 8});
  EXPECT_THAT(profile_of(scratch.write("newer", bytes)).warnings,
              testing::Contains(testing::HasSubstr("left out 1 records of type 100")));
}

}  // namespace
}  // namespace lockfilter::test
