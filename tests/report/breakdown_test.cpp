#include "profile/report/breakdown.hpp"

#include <gmock/gmock.h>

#include <random>

#include "base/text.hpp"
#include "profile/report/task_groups.hpp"

namespace lockfilter::report {
namespace {

using testing::ElementsAre;

TEST(Rows, JoinThreadsAndShortLivedProcessesUnlessAskedOtherwise) {
  const std::vector<Task> tasks{{"GC", 10, 11, 0, "/a", "", "java"},
                                {"worker", 10, 12, 0, "/a", "", "java"},
                                {"java", 20, 20, 0, "/b", "lxc b", "java"},
                                {"crun", 30, 30, 0, "/box1", "", "crun", true},
                                {"crun", 31, 31, 0, "/box2", "", "crun", true},
                                {"kworker/u4:0", 5, 5, 0, "/", "", "kworker/u4:0"},
                                {"kworker/1:2", 6, 6, 0, "/", "", "kworker/1:2"}};
  EXPECT_THAT(
      rows_of(pointers_to(tasks)),
      ElementsAre("java[10] (2 threads)  /a", "java[10] (2 threads)  /a", "java[20]  lxc b",
                  "crun (2 processes)", "crun (2 processes)", "kworker (2 threads)", "kworker (2 threads)"));
  const auto first_and_fourth = [&](Key key) {
    const auto rows = rows_of(pointers_to(tasks), {key});
    return formatted("{}; {}", rows[0], rows[3]);
  };
  EXPECT_EQ(first_and_fourth(Key::tid), "GC[10] thread 11  /a; crun[30] thread 30  /box1");
  EXPECT_EQ(first_and_fourth(Key::pid), "java[10] (2 threads)  /a; crun[30]  /box1");
  EXPECT_EQ(first_and_fourth(Key::comm), "GC[10]  /a; crun (2 processes)");
  EXPECT_EQ(first_and_fourth(Key::cgroup), "/a; /box1");
}

TEST(Breakdown, StacksThatDifferOnlyInFramesWithoutNamesShareARow) {
  const auto part = [](std::vector<std::string_view> user) {
    return Part{.cause = "cpu", .kernel = {"do_brk"}, .user = std::move(user), .weight = 10};
  };
  const auto user_frames_of = [](const std::vector<Part>& parts) {
    return transformed(by_cause(pointers_to(parts), {}), &Branch::user_frames);
  };
  const Part one = part({"malloc", "cmake+0x10", "main"}),
             other = part({"malloc", "cmake+0x20", "cmake+0x30", "main"});
  EXPECT_THAT(user_frames_of({one, other}), ElementsAre("malloc < cmake+0x... < main"));
  EXPECT_THAT(user_frames_of({one, one}), ElementsAre("malloc < cmake+0x10 < main"));
  EXPECT_EQ(user_frames_of({one, part({"malloc", "libz.so+0x10", "main"})}).size(), 2);
}

TEST(Breakdown, EachLinesChildrenAddUpToItAsPrinted) {
  std::mt19937 random(13);  // NOLINT(cert-*): a failure has to recur.
  const auto pick = [&](unsigned count) { return std::string_view("abcdefgh").substr(random() % count, 1); };
  for (int round = 0; round < 200; ++round) {
    std::vector<Part> parts(1 + random() % 40);
    for (Part& part : parts)
      part = {std::string(pick(8)),
              std::string(pick(3)),
              std::string(pick(3)),
              {pick(4), pick(2)},
              {pick(2)},
              1 + random() % (1U << random() % 20)};
    const std::vector<Line> lines =
        lines_of(by_task(pointers_to(parts), {20'000}), {1 + random() % 20, random() % 1000}).lines;

    const auto sum_below = [&](std::size_t first, std::size_t depth) {
      unsigned sum = 0;
      for (std::size_t i = first; i < lines.size() && lines[i].depth >= depth; ++i)
        sum += lines[i].depth == depth ? lines[i].share : 0;
      return sum;
    };
    ASSERT_EQ(sum_below(0, 0), 100U);
    for (std::size_t i = 0; i + 1 < lines.size(); ++i) {
      if (lines[i + 1].depth <= lines[i].depth) continue;
      ASSERT_EQ(sum_below(i + 1, lines[i].depth + 1), lines[i].share) << round;
    }
  }
}

TEST(StartUp, FramesAreLeftOutEvenOfAStrippedProgram) {
  const auto without = [](std::string_view stack, bool in_kernel) {
    return join(without_start_up(split(stack, ' '), in_kernel), " ");
  };
  EXPECT_EQ(without("write main __libc_start_call_main __libc_start_main_impl _start", false), "write main");
  EXPECT_EQ(without("write dd+0x10 libc.so.6+0x2724a __libc_start_main dd+0x4450", false), "write dd+0x10");
  EXPECT_EQ(without("work start_thread __clone3", false), "work");
  EXPECT_EQ(without("libc.so.6+0x1 main", false), "libc.so.6+0x1 main");
  EXPECT_EQ(without("_start", false), "_start");
  EXPECT_EQ(without("kswapd kthread ret_from_fork ret_from_fork_asm", true), "kswapd");
}

}  // namespace
}  // namespace lockfilter::report
