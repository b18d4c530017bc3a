// Targets as people give them, and in unusual places.

#include "base/process.hpp"
#include "profile/report/grouping.hpp"
#include "tests/blame/scene.hpp"
#include "tests/record/recording.hpp"
#include "tests/support/stalls.hpp"
#include "tests/trust/scene.hpp"

namespace lockfilter::test {
namespace {

TEST(NativeTargets, AListOfProcessesAsPidofOrAPersonWritesIt) {
  const Process one(looping("asleep", ::pause)), two(looping("asleep", ::pause));
  await_name(one, "asleep");
  await_name(two, "asleep");
  const std::string first = std::to_string(one.pid()), second = std::to_string(two.pid());
  for (const Words& arguments :
       {Words{"-p", first, second, "pid > 0"}, Words{"pid > 0", "-p", formatted("{}, {}", first, second)},
        Words{"pid > 0", "-t", formatted("{}\n{}", first, second)}}) {
    const Recording recording(arguments, [](const Process&) {});
    EXPECT_EQ(group_by(recording.rows(), {report::Key::pid}).size(), 2) << recording;
    EXPECT_THAT(recording.outcome.err, testing::StartsWith("lockfilter: recording"));
  }
  EXPECT_EQ(run_lockfilter({"blame", "-p", first, second, "--duration", "10ms"}).status, 0);
}

TEST(GuestTargets, AUnitAContainerOrAPodStandsForItsCgroupInEachCommand) {
  const Scratch scratch;
  const Stall inside({"stuck"}), outside({"stuck"});
  const std::string uid = "0b1c2d3e-1111-2222-3333-444455556666", id = "3f2a9c" + std::string(58, '1');
  must_run({"sh", "-ec", R"(mkdir -p /var/log/pods/batch_nightly_$0; cd /sys/fs/cgroup
                            mkdir -p db.service/pod$0/$1 x/db2.service db2; echo $2 >db.service/pod$0/$1/cgroup.procs)",
            uid, id, inside.victim()});
  const auto victims_with = [](const Words& command) {
    const Json answer = parse_json(must_run(Words{lockfilter_path} + command + Words{"--format", "json"}));
    std::vector<pid_t> victims;
    for (const Json& chain : answer.at("chains")) victims.push_back(chain.at("links").at(0).at("pid"));
    return victims;
  };
  EXPECT_THAT(victims_with({"why", "-G", "batch/nightly"}), testing::ElementsAre(inside.pid()));
  EXPECT_THAT(victims_with({"blame", "-G", "3f2a9c", "--duration", "200ms"}),
              testing::ElementsAre(inside.pid()));
  const Recording recording({"pid > 0", "-G", "db", "--duration", "100ms"});
  EXPECT_THAT(group_by(recording.rows(), {report::Key::pid}),
              testing::ElementsAre(testing::Field(&report::Row::pid, inside.pid())));
  EXPECT_THAT(run_lockfilter({"watch", "-G", "none", "--dir", scratch.path()}).err,
              Says("no unit, container or pod"));

  write_setting("/sys/fs/cgroup/x/db2.service/cgroup.procs", outside.victim());
  EXPECT_THAT(victims_with({"why", "-G", "db2"}), testing::IsEmpty()) << "a path wins";
}

TEST(NativeTargets, BlameAndReportNameAThreadAlike) {
  const Stall stall({"stuck"});
  const Outcome blame = run_lockfilter({"blame", "-p", stall.victim(), "--duration", "100ms"});
  const Recording recording({"pid > 0", "-p", stall.victim()}, [](const Process&) {});
  // The thread that waits is not the main one.
  for (const std::string& text : {blame.out, run_lockfilter({"report", "-i", recording.path}).out})
    EXPECT_THAT(text, Says(formatted("victim[{}]", stall.pid())));
}

TEST(NativeTargets, AProcessWhoseMainThreadHasExited) {
  const Process process(Words{workload_path, "orphan"});
  const std::string pid = std::to_string(process.pid());
  ASSERT_TRUE(eventually([&] { return status_value("/proc/" + pid, "State")->starts_with('Z'); }));
  const Recording recording(
      {formatted("lock_held(mmap_lock@{}):W", pid), "-g", "-p", pid, "--duration", "300ms"});
  EXPECT_GT(recording.samples(in("workload::flip")), 0) << recording;
}

TEST(NativeTargets, TheMmapLockOfAProcessIsFollowedThroughExec) {
  const Process process([] {
    ::raise(SIGSTOP);
    return ::execl(workload_path.c_str(), "workload", "fight", nullptr);
  });
  const Process other(Words{workload_path, "fight"});
  const std::string pid = std::to_string(process.pid());
  ASSERT_TRUE(eventually([&] { return status_value("/proc/" + pid, "State")->starts_with('T'); }));
  const Recording recording(
      {formatted("lock_held(mmap_lock@{}):W", pid), "-g", "-p", formatted("{},{}", pid, other.pid())},
      [&](const Process&) {
        process.signal(SIGCONT);
        await_name(process, "record_workload");
        ::usleep(300'000);
      });
  EXPECT_GT(recording.samples(in("workload::flip")), 0) << recording;
  EXPECT_EQ(recording.samples([&](const report::Row& row) { return row.pid != process.pid(); }), 0)
      << recording;
}

TEST(NativeTargets, TimesAreRightInATimeNamespace) {
  const Scratch scratch;
  const Stall stall({"stuck"});
  const auto shifted = [&](const std::string& arguments) {
    return parse_json(run_script(scratch.path(), "unshare --time --fork --monotonic=100000 $0 " + arguments +
                                                     " --duration 200ms --format json")
                          .out);
  };
  const Json recorded = shifted("record 'pid > 0' -t " + stall.victim());
  EXPECT_THAT(recorded.at("off_cpu_ns").get<double>(), testing::AllOf(testing::Ge(2e8), testing::Lt(1e11)))
      << recorded;
  const Json blamed = shifted("blame -p " + stall.victim());
  EXPECT_GT(blamed.at("locks").at(0).at("holders").at(0).at("blamed_ns").get<double>(),
            0.9 * blamed.at("duration_ns").get<double>())
      << blamed;
}

TEST(GuestTargets, AHolderOutsideOurNamespacesHasACgroupAndAWarning) {
  const Scratch scratch;
  const Stall stall({"cgroup"});
  const std::string script = R"(
      mkdir /sys/fs/cgroup/box && echo 0 >/sys/fs/cgroup/box/cgroup.procs
      unshare --pid --fork --mount-proc --cgroup sh -c "umount /sys/fs/cgroup
        $0 blame -a --format json -- sh -c 'echo started >&2; until [ -e $1 ]; do sleep 0.2; done'")";
  Process blame(Words{"sh", "-c", script, lockfilter_path, scratch.path("enough")});
  ASSERT_TRUE(blame.await_err("started")) << blame.err();
  stall.await_waits(10);
  scratch.write("enough", "");
  const Outcome outcome = outcome_of(blame);
  const Json holder = lock_named(parse_json(outcome.out), "cgroup_mutex").at("holders").at(0);
  EXPECT_EQ(holder.at("comm"), "mover") << outcome;
  EXPECT_EQ(holder.at("pid"), 0);
  EXPECT_THAT(holder.at("cgroup").get<std::string>(), testing::AnyOf("/../left", "/../right"));
  EXPECT_TRUE(passes_through(holder, "cgroup_procs_write")) << holder;
  EXPECT_THAT(outcome.err, Says("outside this PID namespace", "left out", "no stack"));
}

}  // namespace
}  // namespace lockfilter::test
