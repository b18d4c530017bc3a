// Each well-known lock that can be held across a sleep is stuck in turn, and stays so until the commands have
// ended.
#include <sys/resource.h>
#include <sys/stat.h>

#include <list>
#include <set>

#include "base/file.hpp"
#include "base/process.hpp"
#include "kallsyms/well_known_locks.hpp"
#include "tests/blame/scene.hpp"
#include "tests/held/truth.hpp"
#include "tests/record/recording.hpp"
#include "tests/trust/scene.hpp"

namespace lockfilter::test {
namespace {

using kallsyms::WellKnownLock;

/// The module's word for each kind.
const std::map<LockKind, std::string> sleeping_kinds{{LockKind::mutex, "mutex"},
                                                     {LockKind::rwsem, "rwsem"},
                                                     {LockKind::percpu_rwsem, "percpu"},
                                                     {LockKind::semaphore, "semaphore"}};

/// The kernel takes these to start a process, and so not even a shell can start a command.
const std::set<std::string_view> needed_to_fork{"cgroup_threadgroup_rwsem", "pcpu_alloc_mutex"};
/// And these, always or at times, to load or attach BPF.
const std::set<std::string_view> needed_to_attach{"cpu_hotplug_lock", "jump_label_mutex", "text_mutex",
                                                  "uts_sem", "vmap_purge_lock"};

/// One task holds a lock and another waits for it.
class StuckLock {
 public:
  explicit StuckLock(const WellKnownLock& lock)
      : name_(lock.name),
        word_(sleeping_kinds.at(lock.kind)),
        has_owner_(lock.kind == LockKind::mutex || lock.kind == LockKind::rwsem) {
    act(formatted("at={}", hex(module_symbol(name_))));
  }
  StuckLock(const StuckLock&) = delete;
  StuckLock& operator=(const StuckLock&) = delete;
  /// Its commands are reaped only after this, since one that waits for the lock cannot be killed.
  ~StuckLock() {
    if (!is_stuck_) return;
    holder_.act("chosen.end_" + word_);
    waiter_.finish();
  }

  void stick() {
    holder_.act("chosen." + word_);
    waiter_.block_on(formatted("chosen.{} chosen.end_{}", word_, word_));
    is_stuck_ = true;
  }

  Process& start(const Words& command) { return commands_.emplace_back(command); }

  Words recording(const std::string& path) const {
    return {
        "record", has_owner_ ? formatted("lock_held({}):W", name_) : formatted("tid == {}", holder_.tid()),
        "-a",     "-g",
        "-F",     "100",
        "-o",     path};
  }

  void expect_blamed(const std::string& findings) const {
    const Json json = parse_json(findings);
    if (!has_owner_) return;
    const Json lock = lock_named(json, name_);
    EXPECT_EQ(lock.at("holders").at(0).at("tid"), holder_.tid()) << lock;
    EXPECT_EQ(lock.at("holders").at(0).at("cgroup"), "/") << lock;
  }

  void expect_recorded(const std::string& path) const {
    const report::Profile profile = report::read_profile(open_for_reading(path).get(), path);
    EXPECT_TRUE(profile.duration_ns);
    EXPECT_THAT(profile.metrics.at(0).rows,
                testing::Contains(testing::Field(&report::Row::tid, holder_.tid())));
  }

 private:
  std::string name_, word_;
  bool has_owner_, is_stuck_ = false;
  Actor holder_, waiter_;
  std::list<Process> commands_;
};

std::vector<WellKnownLock> sleeping_locks(const std::function<bool(std::string_view)>& is_wanted) {
  std::vector<WellKnownLock> locks;
  for (const WellKnownLock& lock : kallsyms::well_known_locks()) {
    if (sleeping_kinds.contains(lock.kind) && is_wanted(lock.name)) locks.push_back(lock);
  }
  return locks;
}

std::string name_of_case(const testing::TestParamInfo<WellKnownLock>& info) {
  return std::string(info.param.name);
}

Words for_a_moment(Words arguments) {
  arguments.insert(arguments.end(), {"--duration", "300ms"});
  return piped(arguments);
}

const Words blaming{"blame", "-a", "--format", "json"};

using StuckBefore = testing::TestWithParam<WellKnownLock>;

TEST_P(StuckBefore, CommandsAnswerOrSayWhatTheyWaitFor) {
  const Scratch scratch;
  StuckLock lock(GetParam());
  lock.stick();
  Process& blame = lock.start(for_a_moment(blaming));
  Process& record = lock.start(for_a_moment(lock.recording(scratch.path("data"))));
  for (Process* command : {&blame, &record}) {
    const Outcome outcome = outcome_of(*command);
    if (outcome.status != 0 && needed_to_attach.contains(GetParam().name)) {
      EXPECT_EQ(outcome.status, 1);
      EXPECT_THAT(outcome.err, Says(formatted("gave up waiting for {}", GetParam().name)));
      continue;
    }
    ASSERT_EQ(outcome.status, 0) << outcome;
    command == &blame ? lock.expect_blamed(outcome.out) : lock.expect_recorded(scratch.path("data"));
  }
}

INSTANTIATE_TEST_SUITE_P(Guest, StuckBefore, testing::ValuesIn(sleeping_locks([](auto name) {
                           return !needed_to_fork.contains(name);
                         })),
                         name_of_case);

using StuckMeanwhile = testing::TestWithParam<WellKnownLock>;

TEST_P(StuckMeanwhile, TheFindingsComeBeforeTheCleanUp) {
  const Scratch scratch;
  StuckLock lock(GetParam());
  Words blame_command = blaming, record_command = lock.recording(scratch.path("data"));
  for (Words* command : {&blame_command, &record_command}) command->insert(command->begin(), lockfilter_path);
  Process& blame = lock.start(blame_command);
  Process& record = lock.start(record_command);
  await_watching(blame);
  ASSERT_TRUE(record.await_err("lockfilter: recording")) << record.err();

  lock.stick();
  act("repeat=25 task.nap");  // So that there are samples of it.
  blame.signal(SIGINT);
  record.signal(SIGTERM);
  ASSERT_TRUE(eventually([&] { return blame.out().ends_with("\n}\n"); })) << blame.err();
  lock.expect_blamed(blame.out());
  ASSERT_TRUE(record.await_err("lockfilter: wrote")) << record.err();
  // No process at all can exit without this one.
  if (GetParam().name == "cgroup_threadgroup_rwsem") return;
  EXPECT_EQ(outcome_of(blame).status, 0);
  EXPECT_EQ(outcome_of(record).status, 0);
  lock.expect_recorded(scratch.path("data"));
}

INSTANTIATE_TEST_SUITE_P(Guest, StuckMeanwhile, testing::ValuesIn(sleeping_locks([](auto name) {
                           return needed_to_fork.contains(name) || needed_to_attach.contains(name);
                         })),
                         name_of_case);

WellKnownLock well_known(std::string_view name) {
  return *std::ranges::find(kallsyms::well_known_locks(), name, &WellKnownLock::name);
}

TEST(GuestStuckLocks, AWaitToAttachIsNamedAndCanBeInterrupted) {
  StuckLock lock(well_known("cpu_hotplug_lock"));
  lock.stick();
  Process& blame = lock.start({lockfilter_path, "blame", "-a"});
  ASSERT_TRUE(blame.await_err("waiting for cpu_hotplug_lock")) << blame.err();
  blame.signal(SIGINT);
  EXPECT_EQ(outcome_of(blame).status, 1);
}

TEST(GuestStuckLocks, CgroupsHaveNamesWhileAMkdirWaitsForCgroupMutex) {
  ::mkdir("/sys/fs/cgroup/jam", 0755);
  const Process victim([] {
    write_setting("/sys/fs/cgroup/jam/cgroup.procs", "0");
    ::raise(SIGSTOP);
    return ::mkdir("/sys/fs/cgroup/new", 0755) + ::rmdir("/sys/fs/cgroup/new");
  });
  const auto is_in = [&](char state) {
    return status_value(formatted("/proc/{}", victim.pid()), "State")->starts_with(state);
  };
  ASSERT_TRUE(eventually([&] { return is_in('T'); }));
  StuckLock lock(well_known("cgroup_mutex"));
  lock.stick();
  victim.signal(SIGCONT);
  ASSERT_TRUE(eventually([&] { return is_in('D'); }));

  const Scratch scratch;
  Process& blame = lock.start(for_a_moment({"blame", "-G", "/sys/fs/cgroup/jam", "--format", "json"}));
  Process& record =
      lock.start(for_a_moment({"record", "cgroup == /jam", "-a", "-F", "100", "-o", scratch.path("data")}));
  const Outcome blamed = outcome_of(blame);
  lock.expect_blamed(blamed.out);
  EXPECT_EQ(parse_json(blamed.out).at("locks").at(0).at("victims").at(0).at("cgroup"), "/jam") << blamed;
  EXPECT_EQ(outcome_of(record).status, 0);
  EXPECT_THAT(run_lockfilter({"report", "-i", scratch.path("data"), "--by", "cgroup"}).out,
              Says("100.0%", "/jam"));
}

// To remove a hook, the kernel waits until every task has slept or been to user space.
TEST(GuestStuckLocks, ThePromptReturnsWhileHooksCannotBeRemoved) {
  guest_kernel();
  const auto has_hooks = [] { return !read_file("/sys/kernel/tracing/enabled_functions").empty(); };
  Process blame(Words{lockfilter_path, "blame", "-a", "--lock", "semaphore_a"});
  await_watching(blame);
  ASSERT_TRUE(has_hooks());
  {
    const Process endless([] {
      ::setpriority(PRIO_PROCESS, 0, 19);
      act("repeat=9999999999 spin=0");
      return 0;
    });
    ASSERT_TRUE(eventually([&] { return switches_of(endless.pid(), "nonvoluntary") > 5; }));
    blame.signal(SIGINT);
    const Outcome outcome = outcome_of(blame);
    EXPECT_EQ(outcome.status, 0) << outcome;
  }
  EXPECT_TRUE(eventually([&] { return !has_hooks(); }));
}

}  // namespace
}  // namespace lockfilter::test
