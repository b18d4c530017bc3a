// What differs from one kernel to the next. None of it needs the test module, unless its suite says so.
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "arch/host.hpp"
#include "base/file.hpp"
#include "base/process.hpp"
#include "filter/compile/internals.hpp"
#include "kallsyms/features.hpp"
#include "kallsyms/well_known_locks.hpp"
#include "profile/perfdata/reader.hpp"
#include "profile/record/tracepoint.hpp"
#include "profile/report/grouping.hpp"
#include "tests/blame/scene.hpp"
#include "tests/held/truth.hpp"
#include "tests/record/recording.hpp"
#include "tests/support/sampler.hpp"
#include "tests/trust/scene.hpp"

namespace lockfilter::test {
namespace {

using report::Row;
using testing::IsEmpty;

const Kernel& this_kernel() {
  static const Kernel kernel = Kernel::running();
  return kernel;
}

const kallsyms::KernelView& this_view() { return Internals::machine(this_kernel())->kernel(); }

TEST(GuestNames, ALockIsListedUnderItsOwnName) {
  const std::vector<Lock> locks = this_kernel().locks().locks;
  const auto count = [&](const char* pattern) {
    return std::ranges::count_if(
        locks, [&](const Lock& lock) { return testing::Value(lock.name, testing::ContainsRegex(pattern)); });
  };
  EXPECT_EQ(count("^(rtnl_mutex|ftrace_lock|genl_mutex|bpf_verifier_lock)$"), 4);
  EXPECT_EQ(count("^audit_cmd_mutex[+]0$"), 1);
  EXPECT_EQ(count("_key([.][0-9]+)?$"), 0);
  EXPECT_EQ(count("^tstamping_devices_lock$"), this_view().symbols().named("tstamping_devices_lock").size());
  EXPECT_THAT(compile("lock_held(rtnl_mutex)", this_kernel()).warnings(), IsEmpty());
}

TEST(GuestNames, WellKnownLocksNeedNoVariablesInKallsyms) {
  ::setenv("LOCKFILTER_WITHOUT", "variables", 1);
  const Kernel kernel = Kernel::running();
  const kallsyms::KernelView& bare = Internals::machine(kernel)->kernel();
  const bool lists_variables = bare.symbols().lists_variables();
  ::unsetenv("LOCKFILTER_WITHOUT");
  ASSERT_FALSE(lists_variables);
  for (const auto& lock : kallsyms::well_known_locks())
    EXPECT_EQ(locate(lock, bare), this_view().symbols().named(lock.name).at(0)->address) << lock.name;
}

TEST(NativeNames, WellKnownLocksAreFoundHereToo) {
  for (const char* name : {"oom_lock", "sb_lock", "cgroup_mutex"})
    EXPECT_NO_THROW(compile(formatted("lock_waiting({})", name), this_kernel())) << name;
}

TEST(GuestNames, AnSrcuFastLockIsRefusedOrWarnedOf) {
  if (this_view().types().member("srcu_struct", "srcu_reader_flavor")) {
    EXPECT_THAT(refusal_of([] { compile("lock_held(tracepoint_srcu):R", this_kernel()); }),
                Says("exit 4", "SRCU-fast", ":W"));
    EXPECT_THAT(compile("lock_held(fsnotify_mark_srcu):R", this_kernel()).warnings(), IsEmpty());
  }
  EXPECT_EQ(compile("lock_held(srcu):R", this_kernel()).warnings().size(),
            has(this_view().types(), kallsyms::Feature::fast_srcu));
}

TEST(Doctor, NeverSendsAUserToDoctor) {
  for (const char* without : {"", "variables,hooks,code"}) {
    const Outcome outcome = run(
        {"env", formatted("LOCKFILTER_WITHOUT={}", without), lockfilter_path, "doctor", "--format", "json"});
    EXPECT_THAT(outcome.out, testing::Not(Says("doctor")));
    if (std::getenv("GUEST_NAME") == nullptr || *without != 0) continue;
    const std::string guest = std::getenv("GUEST_NAME");
    std::set<std::string> lacking;
    if (guest != "7.3") lacking.insert("releases");
    if (arch::is_arm64) lacking.insert("RCU readers");
    if (arch::is_arm64 && guest == "6.1") lacking.insert({"variables", "function hooks"});
    if (arch::is_arm64 && guest != "7.3") lacking.insert("slab caches");  // Its spinlocks are inlined.
    for (const Json& check : Json(parse_json(outcome.out).at("checks"))) {
      if (check.at("name") == "PMU") {
        EXPECT_EQ(check.at("gives").dump().find("no samples") != std::string::npos, arch::is_arm64) << check;
      } else {
        EXPECT_EQ(check.at("ok"), !lacking.contains(check.at("name"))) << check;
      }
    }
  }
}

/// Stops itself, and once it is continued does `work` and exits.
class Cued : public Process {
 public:
  Cued(const char* name, const std::function<void()>& work)
      : Process([&] {
          pin_to_cpu(0);
          ::prctl(PR_SET_NAME, name);
          ::raise(SIGSTOP);
          work();
          return 0;
        }) {
    eventually([this] { return status_value(formatted("/proc/{}", pid()), "State")->starts_with('T'); });
  }

  void finish() {
    signal(SIGCONT);
    wait();
  }
};

TEST(GuestSyscalls, ArgumentsAreRightAndALateFieldIsRefused) {
  constexpr int folder = 77, calls = 200;
  Cued opener("opener", [] {
    for (int i = 0; i < 2 * calls; ++i) const Fd none{::openat(folder + i % 2, "name", O_NOCTTY)};
  });
  const std::string pid = std::to_string(opener.pid());
  const Recording recording({formatted("dfd == {}", folder), "-e", "syscalls:sys_enter_openat", "-p", pid},
                            [&](const Process&) { opener.finish(); });
  EXPECT_EQ(recording.profile.samples, calls) << recording;
  const record::Tracepoint tracepoint = record::find_tracepoint("syscalls", "sys_enter_openat");
  perfdata::Reader(open_for_reading(recording.path).get(), recording.path)
      .read([&](const perfdata::Record& record) {
        if (const auto* sample = std::get_if<perfdata::Sample>(&record)) {
          EXPECT_EQ(perfdata::Cursor(sample->raw.substr(tracepoint.field("flags")->offset)).u32(), O_NOCTTY);
        }
      });

  const Outcome late =
      run_lockfilter({"record", R"(__filename_val ~ "/etc/*")", "-e", "syscalls:sys_enter_openat", "-a"});
  EXPECT_EQ(late.status, tracepoint.late_fields.empty() ? 2 : 4) << late;
  EXPECT_THAT(late.err, Says("__filename_val",
                             tracepoint.late_fields.empty() ? "unknown field" : "only after BPF has run"));
}

TEST(GuestSyscalls, NoSampleIsAnotherTasks) {
  const auto seek = [] {
    for (int i = 0; i < 20'000; ++i) ::lseek(-1, 0, SEEK_SET);
  };
  Cued a("a", seek), b("b", seek);
  const pid_t wanted = a.pid();
  const Recording recording(
      {"comm == a", "-e", "cpu-clock,syscalls:sys_enter_lseek", "-F", "2000", "-m", "16M", "-a"},
      [&](const Process&) {
        b.signal(SIGCONT);
        a.finish();
        b.finish();
      });
  ASSERT_EQ(recording.profile.metrics.size(), 2) << recording;
  for (const report::Metric& metric : recording.profile.metrics) {
    EXPECT_THAT(metric.rows, testing::Each(testing::Field(&Row::comm, "a"))) << recording;
    // The kernel gives no number for a task that its parent has reaped while it still finishes its exit.
    for (const Row& row : metric.rows)
      EXPECT_TRUE(row.tid == wanted || (row.tid == -1 && row.operation == "exit_group"))
          << row.tid.value_or(0) << recording;
  }
  EXPECT_LE(recording.profile.metrics[1].samples, 20'000);
  EXPECT_GE(recording.profile.metrics[1].samples + recording.summary.at("skipped_syscalls"), 20'000)
      << recording;
}

TEST(GuestForks, EachChildIsFollowedOrCounted) {
  constexpr int children = 60;
  const auto fork_children = [] {
    for (int i = 0; i < children; ++i) {
      if (::fork() == 0) ::_exit(::getpriority(PRIO_PROCESS, 0));
      ::wait(nullptr);
    }
  };
  Cued parent("parent", fork_children), stranger("stranger", fork_children);
  const Recording recording(
      {"pid > 0", "-e", "syscalls:sys_enter_getpriority", "-p", std::to_string(parent.pid())},
      [&](const Process&) {
        stranger.signal(SIGCONT);
        parent.finish();
        stranger.finish();
      });
  EXPECT_THAT(recording.rows(), testing::Each(testing::Field(&Row::comm, "parent"))) << recording;
  EXPECT_GE(recording.profile.samples + recording.summary.at("skipped_forks") +
                recording.summary.at("skipped_syscalls"),
            children)
      << recording;
}

TEST(GuestWithModule, ASyscallsTracepointIsNoRcuTraceReader) {
  guest_kernel();
  const auto calls = [] {
    for (int i = 0; i < 3; ++i) ::getpriority(PRIO_PROCESS, 0);
    act("rcu_trace.read");
    for (int i = 0; i < 5; ++i) ::getpriority(PRIO_PROCESS, 0);
    act("rcu_trace.end_read");
  };
  Cued reader("reader", calls);
  const Recording recording(
      {"lock_held(rcu-trace)", "-e", "syscalls:sys_enter_getpriority", "-p", std::to_string(reader.pid())},
      [&](const Process&) { reader.finish(); });
  EXPECT_EQ(recording.summary.at("seen"), 8);
  EXPECT_EQ(recording.profile.samples, 5);

  Filter filter(compile("lock_held(rcu-trace)", guest_kernel()));
  Sampler sampler({.type = PERF_TYPE_TRACEPOINT,
                   .config = record::find_tracepoint("syscalls", "sys_enter_getpriority").id,
                   .sample_period = 1});
  const Attachment attachment = filter.attach(sampler.fd(), {.shared_tracepoints = true});
  EXPECT_EQ(sampler.during(calls).size(), 5);
}

TEST(GuestWithManyCpus, BlameNamesASpinlocksHolder) {
  const auto hold_for_long = [](const Process&) {
    const std::string briefly = "repeat=200 spin_a.take spin_a.drop";
    const Hammer first(briefly, 1), second(briefly, 2);
    pin_to_cpu(0);
    // Far longer than the host keeps a CPU waiting, which lengthens the brief holds too.
    act(formatted("repeat=20 spin_a.take {} spin_a.drop", repeated(50, "work=1")));
    pin_to_cpu(-1);
  };
  guest_kernel();
  // This guest's kernel has lock:contended_release.
  const Json holder = lock_named(Blame({"-a"}, hold_for_long).json, "truth:spin_a").at("holders").at(0);
  EXPECT_EQ(holder.at("tid"), ::gettid()) << holder;
  EXPECT_EQ(holder.at("evidence"), "release");

  const Blame blame({"-a", "--lock", "spin_a"}, hold_for_long);
  EXPECT_EQ(blame.holder().at("tid"), ::gettid()) << blame;
  EXPECT_EQ(blame.holder().at("evidence"), "hook");
  EXPECT_TRUE(passes_through(blame.holder(), "truth_state_1")) << blame;
}

// Each compiler lays the stack out in its own way, so this runs for both.
TEST(GuestPrograms, TheVerifierTakesEveryOne) {
  const Scratch scratch;
  const std::string every_mechanism =
      "comm ~ \"t*\" && context == task && cgroup == / && (lock_held(mutex) || lock_held(rwsem) || "
      "lock_held(semaphore) || lock_held(spinlock) || lock_held(rwlock) || lock_held(percpu-rwsem) || "
      "lock_held(srcu) || lock_held(rcu) || "
      "lock_held(mmap_lock@any) || lock_held(&dentry) || lock_held(rq_lock) || lock_held(zone_lock) || "
      "lock_blocking(any) || lock_waiting(any))";
  const std::string longest = join(Words(128, "(cpu >= 0 || lock_held(mmap_lock):W)"), " && ");
  const std::string timed =
      "comm ~ \"t*\" && (held_for(&dentry as spinlock) > 1s || lock_blocking(inode::i_rwsem):W || "
      "lock_held(mmap_lock@any) || lock_held(siglock) || !lock_blocking(any))";
  // 6.1 counts the stack of every call in whole frames of 32 bytes, and these use all that it allows.
  const std::string deepest = formatted(
      "held_for(mmap_lock):W > 1s || lock_blocking(inode::i_rwsem) || lock_blocking(flock(\"/tmp\")) || "
      "lock_blocking(pthread(0x1000)@{}) || lock_waiting(pthread(0x1000)@{})",
      ::getpid(), ::getpid());
  const Words commands{
      R"($0 record "$2" -e cpu-clock,sched:sched_process_exit,syscalls:sys_enter_brk -F 100 -p $$ --duration 10ms)",
      R"($0 run "$2" --shared-tracepoints -- perf record -q -N --no-bpf-event -e faults,sched:sched_process_exit -- true)",
      R"($0 blame -p $$ --duration 10ms)",
      R"($0 record "$3" -F 100 -p $$ --duration 10ms --over 1s -g -N)",
      R"($0 run "$4" -- perf record -q -N --no-bpf-event -e faults -- true)",
      R"($0 record "$1" -F 100 -- true)"};
  for (const std::string& command : commands) {
    const Outcome outcome =
        run_script(scratch.path(), command + " || exit", {every_mechanism, longest, timed, deepest});
    EXPECT_EQ(outcome.status, 0) << command << outcome;
  }
}

}  // namespace
}  // namespace lockfilter::test
