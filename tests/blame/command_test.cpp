// What lockfilter blame prints and saves, and how it ends.
#include <csignal>

#include "base/file.hpp"
#include "base/text.hpp"
#include "stalls/sample/session.hpp"
#include "tests/blame/scene.hpp"
#include "tests/support/scratch.hpp"

namespace lockfilter::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

TEST(NativeBlame, RefusesBadUsageWithTheCause) {
  const std::string self = std::to_string(::getpid());
  const std::vector<std::pair<Words, std::string>> cases{
      {{}, "give -a, -p PID"},
      {{"-a", "-p", self}, "cannot be combined"},
      {{"-p", "x"}, "-p: 'x' is not a number"},
      {{"-p", self, "--over", "soon"}, "--over"},
      {{"-p", self, "-o", "-"}, "name a file"},
      {{"-p", self, "--by", "stack"}, "use some of tid,pid,comm,cgroup"},
      {{"-a", "--tree"}, "--tree needs -p"},
      {{"-p", self, "--lock", "0x7b"}, "--lock 0x7b: 0x7b is not a kernel address"},
      {{"-p", self, "--lock", "mmap_lock) || lock_held(mmap_lock"}, "not one lock"},
  };
  for (auto [arguments, cause] : cases) {
    arguments.insert(arguments.begin(), "blame");
    const Outcome outcome = run_lockfilter(arguments);
    EXPECT_EQ(outcome.status, 2) << outcome;
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  }
}

TEST(NativeBlame, EndsWithItsTarget) {
  const Outcome outcome = run_lockfilter({"blame", "--over", "9s", "--", "sh", "-c", "exit 7"});
  EXPECT_EQ(outcome.status, 7) << outcome;
  EXPECT_THAT(outcome.out, HasSubstr("no waits for kernel locks"));

  const Process target(Words{"sleep", "1000"});
  Process blame(Words{lockfilter_path, "blame", "-p", std::to_string(target.pid())});
  await_watching(blame);
  target.signal(SIGKILL);
  EXPECT_EQ(blame.wait().status, 0);
}

TEST(NativeBlame, PrintsALongWaitAsItEndsAndSavesOnlyThose) {
  const Stall stall({"once"});
  const Scratch scratch;
  const std::string path = scratch.path("long.data");
  Process blame(Words{lockfilter_path, "blame", "-p", stall.victim(), "--over", "100ms", "-o", path});
  await_watching(blame);
  stall.signal(SIGUSR1);
  EXPECT_TRUE(eventually([&] {
    return testing::Value(blame.out(),
                          ContainsRegex("victim.[0-9]+. waited [^\n]*::mutex[^\n]*\n *[0-9]+%  staller"));
  })) << blame.out();
  blame.signal(SIGINT);
  EXPECT_EQ(blame.wait().status, 0);
  EXPECT_THAT(run_lockfilter({"report", "-i", path, "--by", "comm,state", "--top", "1"}).out,
              ContainsRegex("staller +sleeping"));
}

TEST(NativeBlame, SavesARecordingAndSuggestsAFilter) {
  const Scratch scratch;
  const std::string path = scratch.path("it's \x1b.data");
  const Outcome outcome =
      run_lockfilter({"blame", "--duration", "2s", "-o", path, "--", stalls_path, "stuck"});
  EXPECT_THAT(outcome.out, ContainsRegex("%  sleeper.[0-9]+.[^\n]*\n[^\n]*peer +sock_alloc_send_pskb < "))
      << outcome;
  const auto after = [](const std::string& text, const std::string& start) {
    const std::size_t begin = text.find(start) + start.size();
    return text.substr(begin, text.find('\n', begin) - begin);
  };
  const std::string filter = after(outcome.out, "next: lockfilter record -a -g ");
  EXPECT_THAT(filter, testing::StartsWith("'lock_blocking(0x"));
  EXPECT_EQ(run({"bash", "-c", formatted("{} compile {}", lockfilter_path, filter)}).status, 0) << filter;

  EXPECT_EQ(outcome.err.find('\x1b'), std::string::npos);
  const Outcome report =
      run({"bash", "-c", formatted("{} report -i {}", lockfilter_path, after(outcome.err, " -i "))});
  EXPECT_THAT(report.out, ContainsRegex(" s +sleeper.*sock_alloc_send_pskb")) << report;
}

TEST(NativeBlame, ExplainsAThousandLocksAndCountsWhatItHasNoRoomFor) {
  for (const int count : {1000, 4500}) {
    const Stall stall({"stuck", std::to_string(count), std::to_string(count)});
    const Blame blame({"-p", stall.victim(), "--duration", "1s", "--top", "0"});
    int explained = 0, with_stack = 0;
    for (const Json& lock : blame.json.at("locks")) {
      if (lock.at("holders").empty()) continue;
      explained += lock.at("unknown_ns") == 0 ? 1 : 0;
      with_stack += passes_through(lock.at("holders")[0], "sock_alloc_send_pskb") ? 1 : 0;
    }
    const int left_out = blame.json.at("losses").at("unsampled_waits");
    EXPECT_GE(blame.json.at("lock_count"), count * 99 / 100);
    if (count > 4096) {
      EXPECT_GT(left_out, 0);
      EXPECT_THAT(blame.outcome.err, HasSubstr("too many locks"));
    } else {
      EXPECT_GE(std::min(explained, with_stack), count * 99 / 100) << blame.outcome.err;
    }
  }
}

TEST(NativeBlame, FindingsCanBeReadWhileItRuns) {
  const Stall stall({"once"});
  stalls::sample::Session session({.target = {.processes = {stall.pid()}}});
  session.start();
  std::uint64_t waits = 0;
  for (int reading = 0; reading < 3; ++reading) {
    const std::uint64_t before = waits;
    ASSERT_TRUE(eventually([&] {
      session.collect({});
      const stalls::Report findings = session.findings(1);
      if (findings.locks.empty() || findings.locks[0].holders.empty()) return false;
      waits = findings.locks[0].waits;
      return waits > before + 20 && findings.locks[0].holders[0].task.comm == "chatter";
    }));
  }
}

TEST(GuestBlame, FollowsACgroupInAPidNamespaceThroughHotplug) {
  const std::string script = R"(
    mkdir /sys/fs/cgroup/victims
    sh -c "echo 0 >/sys/fs/cgroup/victims/cgroup.procs; exec $1 stuck" >/dev/null &
    $1 stuck >/dev/null &
    "$0" blame -G /victims --format json -- sh -c 'for on in 0 1; do echo $on >/sys/devices/system/cpu/cpu1/online; sleep 1; done')";
  const Outcome outcome =
      run({"unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", script, lockfilter_path, stalls_path});
  ASSERT_EQ(outcome.status, 0) << outcome;
  const Json locks = parse_json(outcome.out).at("locks");
  const Json& holder = locks.at(0).at("holders").at(0);
  EXPECT_EQ(holder.at("comm"), "sleeper") << outcome;
  EXPECT_EQ(holder.at("cgroup"), "/victims");
  EXPECT_THAT(holder.at("pid").get<int>(), testing::AllOf(testing::Gt(1), testing::Lt(20)));
  for (const Json& lock : locks) EXPECT_EQ(lock.at("victims").at(0).at("cgroup"), "/victims") << lock;
}

}  // namespace
}  // namespace lockfilter::test
