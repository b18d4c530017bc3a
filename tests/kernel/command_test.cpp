// run and attach, with Debian's perf.
#include <gmock/gmock.h>
#include <sys/prctl.h>

#include <algorithm>
#include <csignal>
#include <filesystem>

#include "base/process.hpp"
#include "base/text.hpp"
#include "filter/attach/perf_event.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/json.hpp"
#include "tests/support/perf.hpp"
#include "tests/support/scratch.hpp"

namespace lockfilter::test {
namespace {

using testing::Each;
using testing::Not;

TEST(Run, FiltersFromTheFirstSampleAndHidesFromTheWorkload) {
  const Scratch scratch;
  const std::string workload = "env; ls -l /proc/$$/fd; cat /proc/$$/maps; /bin/true; exit 7";
  // Through a launcher, with a library that the user preloads.
  Words command =
      perf_record(scratch.path("data"), {"-e", "page-faults", "-c", "1", "--", "sh", "-c", workload});
  command.insert(command.begin(), "nice");
  command = through_lockfilter("comm == true || comm == env", command);
  command.insert(command.begin(), {"env", "-i", "PATH=/usr/bin", "LD_PRELOAD=libm.so.6"});
  const Outcome outcome = run(command);

  EXPECT_EQ(outcome.status, 7) << outcome;
  EXPECT_THAT(outcome.out, Says("LD_PRELOAD=libm.so.6\n", " 1 -> ", "[stack]"));
  for (const char* trace : {"LOCKFILTER_SHIM", "shim", "socket:", "bpf", "signalfd", "pidfd"}) {
    EXPECT_THAT(outcome.out, Not(testing::HasSubstr(trace)));
  }
  const auto names = perf_script(scratch.path("data"), "comm");
  EXPECT_THAT(names, Each(testing::AnyOf("true", "env")));
  EXPECT_THAT(names, testing::IsSupersetOf({"true", "env"}));
  EXPECT_THAT(outcome.err, testing::ContainsRegex(
                               formatted("seen [0-9]+, kept {} .*undecided 0, missed 0", names.size())));
}

TEST(Run, RefusesRatherThanRecordUnfiltered) {
  const Scratch scratch;
  const std::string setuid = scratch.path("perf");
  std::filesystem::copy_file("/bin/true", setuid);
  std::filesystem::permissions(setuid, std::filesystem::perms::set_uid, std::filesystem::perm_options::add);
  const std::vector<std::pair<Words, std::string>> cases{
      {{LOCKFILTER_BINARY_DIR "/tests/kernel/static_program"}, "statically linked"},
      {{setuid}, "setuid"},
      {{"true"}, "opened no sampling event"},
      {{"no-such-command"}, "cannot run no-such-command"},
      {perf_record(scratch.path("data"), {"-e", "cpu-clock", "--", "touch", scratch.path("ran")}),
       "add -d to perf record"},
      {perf_record(scratch.path("data"),
                   {"-d", "-e", "{cpu-clock,page-faults}:S", "--", "touch", scratch.path("ran")}),
       "leave out :S"},
  };
  for (const auto& [command, cause] : cases) {
    const Outcome outcome = run(through_lockfilter("addr > 0", command));
    EXPECT_EQ(outcome.status, 125);
    EXPECT_THAT(outcome.err, Says(cause));
  }
  EXPECT_FALSE(std::filesystem::exists(scratch.path("ran")));
}

// A software event ignores its precision, but the kernel keeps the attributes.
TEST(Run, OpensAPreciseEventAgainSoThatItsSamplesComeOneByOne) {
  const auto machine = LiveMachine::open("");
  const auto as_opened = [&](const char* option) {
    const Scratch scratch;
    Process lockfilter(through_lockfilter(
        "!lock_held(mmap_lock):W && comm == true",
        perf_record(scratch.path("data"),
                    {"-e", "page-faults:pp", "-c", "1", option, "--", "sh", "-c",
                     "echo $PPID; until [ -e $0 ]; do sleep 0.01; done; /bin/true", scratch.path("go")})));
    EXPECT_TRUE(eventually([&] { return lockfilter.out().ends_with('\n') || lockfilter.has_ended(); }));
    const int perf = std::stoi(lockfilter.out());
    const Fd event = std::move(copy_events_of(open_process(perf), perf).at(0));
    const perf_event_attr attr = PerfEvent(*machine, event.get()).attr();
    scratch.write("go", "");
    EXPECT_EQ(lockfilter.wait().status, 0);
    EXPECT_THAT(perf_script(scratch.path("data"), "comm"),
                testing::AllOf(Each("true"), Not(testing::IsEmpty())));
    return attr;
  };
  EXPECT_EQ(as_opened("-T").precise_ip, 0);
  const perf_event_attr with_weights = as_opened("-W");
  EXPECT_EQ(with_weights.precise_ip, 2);
  EXPECT_NE(with_weights.wakeup_events, 0);
}

TEST(AttachCommand, FiltersARunningPerfUntilItExits) {
  Process worker([] {
    ::signal(SIGUSR1, [](int) {});
    ::pause();
    for (const char* name : {"dropped", "kept", "dropped"}) {
      ::prctl(PR_SET_NAME, name);
      std::vector<char> pages(40 << 20);
    }
    return 0;
  });
  const Scratch scratch;
  Process perf(perf_record(scratch.path("data"),
                           {"-e", "page-faults", "-c", "10", "-p", std::to_string(worker.pid())}));
  ASSERT_TRUE(await_recording(scratch.path("data"))) << perf.err();
  Process lockfilter({lockfilter_path, "attach", "comm == kept", "--perf-pid", std::to_string(perf.pid()),
                      "--format", "json"});
  ASSERT_TRUE(eventually([&] { return lockfilter.err().find("filtering") != std::string::npos; }))
      << lockfilter.err();
  worker.signal(SIGUSR1);
  worker.wait();
  perf.wait();

  const Outcome outcome = lockfilter.wait();
  ASSERT_EQ(outcome.status, 0) << outcome;
  const auto counters = parse_json(outcome.out);
  const auto names = perf_script(scratch.path("data"), "comm");
  EXPECT_THAT(names, Each("kept"));
  EXPECT_GT(names.size(), 0);
  EXPECT_EQ(counters["kept"], names.size());
  EXPECT_GT(counters["seen"], names.size());
  EXPECT_EQ(counters["undecided"], 0);
  EXPECT_EQ(counters["missed"], 0);
}

}  // namespace
}  // namespace lockfilter::test
