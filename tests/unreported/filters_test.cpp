// pthread(NAME)@PID. The program runs with_lock() only while it holds the mutex, and without_lock() only
// while it does not.
#include <csignal>

#include "tests/record/recording.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/scratch.hpp"
#include "tests/unreported/scene.hpp"

namespace lockfilter::test {
namespace {

std::string test_of(std::string_view predicate, const Ready& program) {
  return formatted("{}(pthread(cache_mutex)@{})", predicate, program.pid());
}

TEST(PthreadFilters, KeepTheCriticalSectionAndDropTheRest) {
  const Ready program({mutexes_path, "alone"});
  const auto record = [&](const std::string& filter) {
    return Recording({filter, "-g", "-p", program.id(), "-F", "1000", "--duration", "1s"});
  };
  const Recording kept = record(test_of("lock_held", program)),
                  dropped = record("!" + test_of("lock_held", program));
  const auto is_running_inside = [](const report::Row& row) {
    return row.state == report::State::running && calls(row, "with_lock");
  };
  EXPECT_GT(kept.samples(is_running_inside), 10U) << kept;
  EXPECT_GT(kept.samples(in("clock_nanosleep")), 10U) << kept;
  EXPECT_EQ(kept.samples(in("without_lock")), 0U) << kept;
  EXPECT_GT(dropped.samples(in("without_lock")), 10U) << dropped;
  EXPECT_EQ(dropped.samples(in("with_lock")), 0U) << dropped;
  EXPECT_EQ(kept.summary.at("undecided"), 0);
  EXPECT_TRUE(record(test_of("lock_blocking", program)).rows().empty());
}

TEST(PthreadFilters, TellBlockersFromWaiters) {
  const Ready program({mutexes_path, "normal"});
  const auto share_of = [&](std::string_view predicate, std::string_view comm) {
    const Recording recording(
        {test_of(predicate, program), "-p", program.id(), "-F", "500", "--duration", "1s"});
    return 1.0 * recording.weight([&](const report::Row& row) { return row.comm == comm; }) /
           recording.weight([](const report::Row&) { return true; });
  };
  EXPECT_GT(share_of("lock_blocking", "holder"), 0.9);
  EXPECT_GT(share_of("lock_waiting", "victim"), 0.9);
}

TEST(PthreadFilters, SeeAHolderAndAWaiterThatNeverWake) {
  const Ready program({mutexes_path, "deadlock"});
  for (const auto& [predicate, comm] :
       {std::pair("lock_held", "forward"), {"lock_blocking", "forward"}, {"lock_waiting", "backward"}}) {
    const Recording recording({test_of(predicate, program), "-p", program.id(), "--duration", "100ms"});
    ASSERT_EQ(recording.rows().size(), 1U) << predicate << recording;
    EXPECT_EQ(recording.rows().front().comm, comm);
  }
}

TEST(NativePthreadFilters, StockPerfProfilesOneCriticalSection) {
  const Scratch scratch;
  const Ready program({mutexes_path, "alone"});
  must_run({lockfilter_path, "run", test_of("lock_held", program), "--", "perf", "record", "-N", "-e",
            "cpu-clock", "--call-graph", "dwarf", "-o", scratch.path("data"), "-p", program.id(), "--",
            "sleep", "1"});
  const std::string stacks =
      must_run({"perf", "script", "-i", scratch.path("data"), "-F", "ip,sym", "--no-inline"});
  EXPECT_THAT(stacks, testing::AllOf(testing::HasSubstr(" with_lock"),
                                     testing::Not(testing::HasSubstr("without_lock"))));
}

TEST(NativePthreadFilters, ReportGivesTheSourceLinesOfTheCriticalSection) {
  const Scratch scratch;
  const Ready program({mutexes_path, "alone"});
  must_run({lockfilter_path, "record", test_of("lock_held", program), "-g", "-N", "-p", program.id(),
            "--duration", "300ms", "-o", scratch.path("data")});
  EXPECT_THAT(
      must_run({lockfilter_path, "report", "-i", scratch.path("data"), "--lines", "--format", "folded"}),
      testing::ContainsRegex("with_lock .mutexes.cpp:[0-9]+"));
}

TEST(NativePthreadFilters, BadNamesAreRefusedWithTheCause) {
  const Scratch scratch;
  must_run({"strip", "-o", scratch.path("stripped"), mutexes_path});
  const Ready program({mutexes_path, "alone"}), stripped({scratch.path("stripped"), "alone"});
  const std::string at = "@" + program.id();
  const std::vector<std::pair<std::string, std::string>> cases{
      {"lock_held(pthread(cache_mutx)" + at + ")", "did you mean cache_mutex?"},
      {test_of("lock_held", stripped), "is stripped"},
      {"lock_held(pthread(table_lock)" + at + ")", "56 bytes, so it is no pthread_mutex_t"},
      {"lock_held(pthread(statistics+4096)" + at + ")", "has only 48 bytes"},
      {"lock_held(pthread(cache_mutex)" + at + "):R", "no read mode"},
      {"lock_held(pthread(cache_mutex))", "@ and the mutex's process are expected"},
      {"lock_held(pthread(cache_mutex)@4194304)", "4194304"},
      {"lock_held(futex)", "nothing records who holds a futex"},
      {R"(lock_held(flock("/no/such")))", "cannot find /no/such"}};
  for (const auto& [filter, cause] : cases) {
    const Outcome outcome = run_lockfilter({"compile", filter});
    EXPECT_NE(outcome.status, 0);
    EXPECT_THAT(outcome.err, Says(cause, "^"));
  }
}

TEST(NativePthreadFilters, AnUnreadablePageIsUnknownAndAnExecIsAWarning) {
  const Ready program({mutexes_path, "alone"});
  const Recording unmapped(
      {formatted("lock_held(pthread(0x1000)@{})", program.pid()), "-p", program.id(), "--duration", "200ms"});
  EXPECT_EQ(unmapped.summary.at("kept"), 0);
  EXPECT_GT(unmapped.summary.at("undecided"), 0);

  const Recording replaced({test_of("lock_held", program), "-p", program.id()}, [&](const Process&) {
    program.signal(SIGUSR2);
    await_name(program, "sleep");
  });
  EXPECT_THAT(replaced.outcome.err, Says("has ended or called exec", "pthread(cache_mutex)"));
}

TEST(GuestFutexFilter, TheKindKeepsWaitersAndNoIdlers) {
  const Ready busy({mutexes_path, "normal"}), calm({mutexes_path, "idle"});
  const Recording recording(
      {"lock_waiting(futex)", "-p", busy.id() + "," + calm.id(), "-F", "100", "--duration", "500ms"});
  EXPECT_GT(recording.weight([](const report::Row& row) { return row.comm == "victim"; }), 400'000'000U)
      << recording;
  EXPECT_EQ(recording.weight([&](const report::Row& row) { return row.pid == calm.pid(); }), 0U) << recording;
}

}  // namespace
}  // namespace lockfilter::test
