// Recorded holds, beside the times that the test module takes of its own.
#include <fcntl.h>
#include <sys/uio.h>

#include "base/text.hpp"
#include "tests/held/truth.hpp"
#include "tests/record/holds.hpp"

namespace lockfilter::test {
namespace {

using perfdata::Waited;
constexpr std::uint64_t millisecond = 1'000'000;

/// Puts "timed=" before each operation.
std::string timed(const std::string& script) {
  std::vector<std::string> words;
  for (const std::string_view word : split(script, ' '))
    words.push_back(formatted("{}{}", word.find('.') == std::string_view::npos ? "" : "timed=", word));
  return join(words, " ");
}

/// Takes and drops locks in every way, and knows which holds that makes.
class AllWaysToHold {
 public:
  static constexpr std::uint64_t unmatched_ends = 3;
  static constexpr const char* filter =
      "lock_held(mutex_a) || lock_held(mutex_b) || lock_held(rwsem_a) || lock_held(semaphore_a) || "
      "lock_held(spin_a) || lock_held(srcu_a):R";

  struct Hold {
    std::string lock;
    TrueTime taken, dropped;
    Waited waited;
  };

  AllWaysToHold() { act("mutex_b.take"); }

  void play() {
    act("mutex_b.drop");  // Taken before the hooks were attached.
    true_times();
    scene("mutex_a.take mutex_a.drop mutex_a.killable sleep=30 mutex_a.drop",
          {{"mutex_a", 0, 1}, {"mutex_a", 2, 3}});
    scene("mutex_a.take delay=300 mutex_b.try delay=500 mutex_a.drop delay=700 mutex_b.drop",
          {{"mutex_a", 0, 2}, {"mutex_b", 1, 3}});
    scene("rwsem_a.write delay=2000 rwsem_a.downgrade delay=900 rwsem_a.end_read",
          {{"rwsem_a", 0, 1}, {"rwsem_a", 1, 2}});
    scene("rwsem_a.read delay=400 rwsem_a.read delay=100 rwsem_a.end_read delay=200 rwsem_a.end_read",
          {{"rwsem_a", 1, 2}, {"rwsem_a", 0, 3}});
    scene("spin_a.take delay=50 spin_a.drop srcu_a.read sleep=10 srcu_a.end_read",
          {{"spin_a", 0, 1}, {"srcu_a", 2, 3, Waited::unknown}});
    wait_behind_another();
    for (const auto& [lock, take, drop] : {std::tuple("semaphore_a", "semaphore_a.take", "semaphore_a.drop"),
                                           std::tuple("rwsem_a", "rwsem_a.read", "rwsem_a.end_read")}) {
      act(take);
      other_.act(formatted("{} sleep=50", drop));
      scene(formatted("{} delay=100 {}", take, drop), {{lock, 0, 1}});
    }
  }

  const std::vector<Hold>& holds() const { return holds_; }

 private:
  /// By the numbers of the script's operations, in the order of their ends.
  struct Expected {
    std::string lock;
    std::size_t take, drop;
    Waited waited = Waited::no;
  };

  void scene(const std::string& script, const std::vector<Expected>& expected) {
    act(timed(script));
    const std::vector<TrueTime> times = true_times();
    for (const Expected& hold : expected)
      holds_.push_back({hold.lock, times.at(hold.take), times.at(hold.drop), hold.waited});
  }

  void wait_behind_another() {
    act(timed("mutex_a.take"));
    other_.act("mutex_a.try failed");
    other_.block_on(timed("mutex_a.take"));
    act(timed("sleep=50 mutex_a.drop"));
    other_.finish();
    other_.act(timed("mutex_a.drop"));
    const std::vector<TrueTime> times = true_times();
    holds_.push_back({"mutex_a", times.at(0), times.at(2), Waited::yes});
    holds_.push_back({"mutex_a", {times.at(2).before, times.at(1).after}, times.at(3), Waited::no});
  }

  Actor other_;
  std::vector<Hold> holds_;
};

/// Returns each hold's recorded length, and its length by the module.
std::vector<std::pair<double, double>> record_all_ways_to_hold(const Words& options) {
  AllWaysToHold truth;
  Words arguments{AllWaysToHold::filter, "--holds", "-F", "100", "-p", std::to_string(::getpid())};
  arguments.insert(arguments.end(), options.begin(), options.end());
  const Recording recording(arguments, [&](const Process&) { truth.play(); });
  const Timeline timeline(recording);
  EXPECT_EQ(timeline.holds.size(), truth.holds().size()) << recording;
  EXPECT_EQ(recording.summary.at("unmatched_ends"), AllWaysToHold::unmatched_ends) << recording;
  EXPECT_THAT(recording.profile.warnings, testing::Contains(testing::HasSubstr("3 holds were not timed")));

  std::vector<std::pair<double, double>> lengths;
  for (std::size_t i = 0; i < std::min(timeline.holds.size(), truth.holds().size()); ++i) {
    const auto& [lock, taken, dropped, waited] = truth.holds()[i];
    const Timeline::Stretch& hold = timeline.holds[i];
    SCOPED_TRACE(formatted("hold {}, of {}", i, lock));
    EXPECT_EQ(hold.lock, module_symbol(lock));
    EXPECT_THAT(hold.start, testing::AllOf(testing::Ge(taken.before), testing::Le(taken.after)));
    EXPECT_THAT(hold.end(), testing::AllOf(testing::Ge(dropped.before), testing::Le(dropped.after)));
    EXPECT_EQ(hold.fields.waited, waited);
    lengths.emplace_back(hold.length, dropped.before - taken.after);
  }
  return lengths;
}

TEST(GuestHolds, BeginAndEndWithinTheCallsThatTakeAndDropTheLock) { record_all_ways_to_hold({}); }

TEST(CountedHolds, AreAsLongAsTheModuleSaysWithinTwoPercentOrTwentyMicroseconds) {
  for (const auto& [recorded, truth] : record_all_ways_to_hold({"-g"}))
    EXPECT_NEAR(recorded, truth, std::max(0.02 * truth, 20'000.0));
}

TEST(GuestHolds, AWriterWhoseLockAnotherDroppedIsNotTimedWhenItDropsOneInTurn) {
  Actor other;
  const Recording recording({"lock_held(rwsem_a):W", "--holds", "-p", std::to_string(::getpid())},
                            [&](const Process&) {
                              act("rwsem_a.write");
                              other.act("rwsem_a.end_write rwsem_a.write");
                              act("rwsem_a.end_write");
                            });
  EXPECT_EQ(recording.summary.at("holds"), 0U) << recording;
  EXPECT_EQ(recording.summary.at("unmatched_ends"), 2U) << recording;
}

TEST(GuestHolds, OverKeepsLongHoldsFromTheirFirstSampleAlsoOneThatNeverEnds) {
  Actor hung;
  const Recording recording(
      {"lock_held(mutex_a)", "--over", "1s", "-g", "-F", "1000", "-p", std::to_string(::getpid())},
      [&](const Process&) {
        act("repeat=30 mutex_a.take work=1 sleep=1 mutex_a.drop");
        act(formatted("mutex_a.take {} sleep=1500 {} mutex_a.drop", repeated(30, "work=2"),
                      repeated(30, "work=3")));
        hung.block_on(formatted("mutex_a.killable {} task.hang mutex_a.drop", repeated(30, "work=4")));
        act("sleep=1500");
      });
  act("task.free");
  hung.finish();
  const Timeline timeline(recording);
  timeline.expect_only_holds_over(1000 * millisecond);
  ASSERT_EQ(timeline.holds.size(), 2U) << recording;
  EXPECT_EQ(timeline.holds[0].fields.is_open, 0);
  EXPECT_EQ(timeline.holds[1].fields.is_open, 1);
  EXPECT_EQ(timeline.holds[1].tid, hung.tid());
  EXPECT_EQ(recording.summary.at("open_holds"), 1U);
  EXPECT_EQ(recording.samples(in("truth_state_1")), 0U) << recording;
  for (const char* state : {"truth_state_2", "truth_state_3", "truth_state_4"})
    EXPECT_GT(recording.samples(in(state)), 0U) << state << recording;
  EXPECT_GE(recording.weight(in("msleep")), 1500 * millisecond) << recording;
  EXPECT_GE(recording.weight(in("hang")), 1500 * millisecond) << recording;

  // A lock function that is called last leaves no frame of its caller, but one that returns a result does.
  const auto& sites = recording.profile.metrics.back().sites;
  const auto open = std::ranges::find(sites, 1U, &report::HoldSite::open);
  ASSERT_NE(open, sites.end());
  EXPECT_EQ(open->stack->front()->function, "mutex_a_killable") << recording;
}

// The two ways share their innermost frames, by which a stack that was seen before is looked up.
TEST(GuestHolds, OverAndOverEachHasTheStackThatTookItsLock) {
  constexpr std::size_t rounds = 400;
  guest_kernel();
  const Fd file{::open("/proc/truth", O_WRONLY | O_CLOEXEC)};
  std::string script = "mutex_a.killable mutex_a.drop";
  const iovec whole{script.data(), script.size()};
  const Recording recording(
      {"lock_held(mutex_a)", "--holds", "-g", "-F", "10", "-p", std::to_string(::getpid())},
      [&](const Process&) {
        for (std::size_t round = 0; round < rounds; ++round) {
          write_all(file.get(), script, script);
          if (round % 4 != 0) continue;
          EXPECT_GT(::writev(file.get(), &whole, 1), 0);
        }
      });
  std::map<bool, std::size_t> holds;
  for (const report::HoldSite& site : recording.profile.metrics.back().sites) {
    EXPECT_EQ(site.stack->front()->function, "mutex_a_killable") << recording;
    holds[std::ranges::any_of(*site.stack, [](const report::Frame* frame) {
      return frame->function.starts_with("do_writev") || frame->function.starts_with("vfs_writev");
    })] += site.lengths.size();
  }
  EXPECT_THAT(holds, testing::ElementsAre(std::pair(false, rounds), std::pair(true, rounds / 4)))
      << recording;
}

TEST(GuestHolds, ASleepCountsForJustThePartOfItInWhichTheLengthFits) {
  guest_kernel();
  const Recording recording(
      {"held_for(mutex_a) > 1s && held_for(mutex_a) < 1300ms", "-p", std::to_string(::getpid())},
      [](const Process&) { act("mutex_a.take sleep=50 mutex_a.drop mutex_a.take sleep=2000 mutex_a.drop"); });
  EXPECT_NEAR(recording.summary.at("off_cpu_ns"), 300 * millisecond, 1) << recording;
}

}  // namespace
}  // namespace lockfilter::test
