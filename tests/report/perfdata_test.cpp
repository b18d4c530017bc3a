#include <gmock/gmock.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <map>
#include <random>

#include "base/file.hpp"
#include "base/text.hpp"
#include "profile/perfdata/address_spaces.hpp"
#include "profile/perfdata/time_order.hpp"
#include "tests/report/story.hpp"
#include "tests/support/process.hpp"
#include "tests/support/scratch.hpp"

namespace lockfilter::test {
namespace {

using testing::Contains;
using testing::ContainsRegex;
using testing::HasSubstr;

class BothLayouts : public testing::TestWithParam<bool> {
 protected:
  Scratch scratch;
  std::string path = write_story(scratch.path("perf.data"), GetParam());
};
INSTANTIATE_TEST_SUITE_P(Finished, BothLayouts, testing::Bool());

TEST_P(BothLayouts, StockPerfShowsSymbolsAndLocks) {
  const Outcome script = run({"perf", "script", "-i", path});
  EXPECT_THAT(script.out,
              ContainsRegex("mover +10 .*offcpu-time: lock_name=cgroup_mutex holder_state=sleeping "
                            "ns=6000000\n[^\n]* __schedule[^\n]*\n[^\n]* rcu_sync_enter"))
      << script;
  const Outcome report = run({"perf", "report", "--stdio", "-g", "none", "-i", path});
  EXPECT_THAT(report.out, ContainsRegex("66.67% +mkcg [^\n]* cgroup_mkdir")) << report;
}

TEST_P(BothLayouts, EveryTruncationGivesWhatIsThere) {
  const std::string whole = read_file(path);
  std::uint64_t most = 0;
  for (std::size_t size = 0; size < whole.size(); size += 3) {
    try {
      const report::Profile profile = profile_of(scratch.write("cut", whole.substr(0, size)));
      ASSERT_THAT(profile.warnings, Contains(HasSubstr("is truncated"))) << size;
      ASSERT_GE(profile.samples, most) << size;
      most = profile.samples;
    } catch (const Error& error) {
      ASSERT_LT(size, 600U) << error.what();  // Within the description of the events.
    }
  }
  EXPECT_EQ(most, story_samples);
}

TEST_P(BothLayouts, DamageGivesAProfileOrAnErrorThatNamesTheFile) {
  const std::string whole = read_file(path);
  std::mt19937 random(5);
  int refused = 0;
  for (int round = 0; round < 2000; ++round) {
    std::string damaged = whole;
    for (int i = 0; i < 3; ++i) damaged[random() % damaged.size()] = static_cast<char>(random());
    try {
      profile_of(scratch.write("damaged", damaged));
    } catch (const Error& error) {
      ++refused;
      ASSERT_EQ(error.kind(), ErrorKind::usage);
      ASSERT_THAT(error.what(), testing::AnyOf(HasSubstr("damaged"), HasSubstr("format version")));
    }
  }
  EXPECT_GT(refused, 100);
}

TEST(Perfdata, StockPerfSortsByLock) {
  const Scratch scratch;
  const Outcome report = run({"perf", "report", "--stdio", "-g", "none", "--no-children", "-s",
                              "lock_name,holder_state,comm", "-i", write_story(scratch.path("perf.data"))});
  EXPECT_THAT(report.out, ContainsRegex("85.71% +cgroup_mutex +sleeping +mover")) << report;
}

TEST(Perfdata, ATracepointKeepsItsFieldsAndStrings) {
  const Scratch scratch;
  const std::string path = scratch.path("perf.data");
  const std::string format =
      "name: knock\nID: 77\nformat:\n\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;\n\n"
      "\tfield:__data_loc char[] who;\toffset:8;\tsize:4;\tsigned:0;\n\n"
      "print fmt: \"who=\\\"%s\\\"\", __get_str(who)\n";
  perfdata::Writer writer(perfdata::create_recording(path), {{{"door:knock", false, format, 12, {8}}}});
  using namespace std::string_view_literals;
  writer.write(perfdata::Sample{
      .pid = 1, .tid = 1, .time = 1, .period = 1, .raw = "........\x0c\0\3\0me\0"sv, .hold = {"rcu"}});
  writer.finish();
  const Outcome script = run({"perf", "script", "-i", path});
  EXPECT_THAT(script.out, HasSubstr("door:knock: lock_name=rcu holder_state=running who=\"me\"")) << script;
}

TEST(Perfdata, IsPrivateAndKeepsTheOldFile) {
  const Scratch scratch;
  const std::string path = write_story(scratch.write("perf.data", "earlier"));
  struct stat status {};
  ASSERT_EQ(::stat(path.c_str(), &status), 0);
  EXPECT_EQ(status.st_mode & 0777, 0600U);
  EXPECT_EQ(read_file(path + ".old"), "earlier");

  ASSERT_EQ(::symlink(path.c_str(), scratch.path("link").c_str()), 0);
  EXPECT_THROW(perfdata::create_recording(scratch.path("link")), Error);
  EXPECT_EQ(profile_of(scratch.path("link")).samples, story_samples);
}

TEST(Perfdata, AFailedWriteLeavesWholeRecords) {
  const Scratch scratch;
  const std::string path = scratch.path("perf.data");
  const Outcome writing = Process([&] {
                            const rlimit limit{20'001, 20'001};
                            ::setrlimit(RLIMIT_FSIZE, &limit);
                            std::signal(SIGXFSZ, SIG_IGN);
                            perfdata::Writer writer = time_writer(path);
                            for (std::uint64_t time = 1; time < 1000; ++time)
                              writer.write(perfdata::Sample{.time = time, .hold = {"rcu"}});
                            try {
                              writer.finish();
                            } catch (const Error&) {
                              return 7;
                            }
                            return 0;
                          }).wait();
  ASSERT_EQ(writing.status, 7);
  const std::uint64_t samples = profile_of(path).samples;
  EXPECT_GT(samples, 100U);
  const Outcome script = run({"perf", "script", "-G", "-F", "trace", "-i", path});
  EXPECT_EQ(split(script.out, '\n').size(), samples);
  EXPECT_THAT(script.err, testing::Not(HasSubstr("unexpected end")));
}

// Made by lockfilter 0.1 on Debian's 6.12 kernel. It must stay readable, so never make it again.
TEST(Perfdata, ReadsFormatVersion1) {
  const report::Profile profile = profile_of(LOCKFILTER_SOURCE_DIR "/tests/report/version1.data");
  EXPECT_EQ(profile.filter, "lock_held(cgroup_mutex)");
  EXPECT_EQ(profile.samples, 20U);
  const report::Row& first = profile.metrics.at(0).rows.at(0);
  EXPECT_EQ(first.weight, 75'891'811U);
  EXPECT_EQ(first.lock, "cgroup_mutex");
  EXPECT_EQ(first.comm, "mover");
  EXPECT_EQ(first.cgroup, "/right");
  EXPECT_EQ(first.state, report::State::sleeping);
  EXPECT_THAT(*first.stack, Contains(testing::Field(&report::Frame::function, "rcu_sync_enter")));
}

TEST(Perfdata, RefusesANewerFormatVersion) {
  const Scratch scratch;
  std::string bytes = read_file(write_story(scratch.path("perf.data")));
  bytes[bytes.find("rtnl_mutex") - 32] = 2;  // The fields that precede a lock's name start with the version.
  const Outcome outcome = run_lockfilter({"report", "-i", scratch.write("newer", bytes)});
  EXPECT_THAT(outcome.err, HasSubstr("has format version 2"));
}

TEST(TimeOrder, ReleasesInOrderAndKeepsTheRest) {
  perfdata::TimeOrder order;
  std::string released;
  const auto collect = [&](std::string_view record) { released += record; };
  order.push(9, "e");
  order.push(2, "b");
  order.push(1, "a");
  order.push(2, "c");
  order.release(2, collect);
  EXPECT_EQ(released, "abc");
  order.push(3, "d");
  order.release(9, collect);
  EXPECT_EQ(released, "abcde");
}

TEST(TimeOrder, KeepsWhatIsPushedDuringAReleaseBehindWhatWasLeft) {
  perfdata::TimeOrder order;
  std::string released;
  order.push(1, "a");
  order.push(5, "b");
  order.release(1, [&](std::string_view record) {
    order.push(5, "c");
    released += record;
  });
  EXPECT_EQ(released, "a");
  order.release(5, [&](std::string_view record) { released += record; });
  EXPECT_EQ(released, "abc");
}

TEST(AddressSpaces, AgreeWithATableOfEveryAddress) {
  constexpr std::uint64_t addresses = 40;
  std::mt19937 random(5);
  perfdata::AddressSpaces spaces;
  std::map<int, std::array<std::uint64_t, addresses>> inode_at;
  for (std::uint64_t inode = 1; inode < 1000; ++inode) {
    const int pid = random() % 3, parent = (pid + 1) % 3;
    if (random() % 10 == 0) {
      spaces.fork({pid, parent, pid, parent});
      inode_at[pid] = inode_at[parent];
    } else {
      const std::uint64_t start = random() % 30, size = random() % 10;
      spaces.map({.pid = pid, .start = start, .size = size, .inode = inode});
      std::fill_n(inode_at[pid].begin() + start, size, inode);
    }
    for (const auto& [process, expected] : inode_at) {
      for (std::uint64_t address = 0; address < addresses; ++address) {
        const auto& mmap = spaces.find(process, address);
        ASSERT_EQ(mmap ? mmap->inode : 0, expected[address]);
      }
    }
  }
}

}  // namespace
}  // namespace lockfilter::test
