// The table of privileges in docs/reference/commands.md, as a user who is not root. The last test cannot be
// undone.
#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.hpp"
#include "base/text.hpp"
#include "tests/record/recording.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/perf.hpp"
#include "tests/support/sampler.hpp"
#include "tests/support/stalls.hpp"

namespace lockfilter::test {
namespace {

using testing::ContainsRegex;

const std::string usual = "+bpf,+perfmon,+syslog";
const std::string named_lock = "lock_held(cgroup_mutex)", own_lock = "lock_held(mmap_lock):W";

class GuestPrivilege : public testing::Test {
 protected:
  GuestPrivilege() {
    ::chmod(home.path().c_str(), 0777);
    write_setting("/proc/sys/kernel/perf_event_paranoid", "2");
    write_setting("/proc/sys/kernel/kptr_restrict", "0");
  }

  Words as_nobody(const std::string& capabilities, const Words& command) const {
    Words words{"env",           "-C",
                home.path(),     "HOME=" + home.path(),
                "setpriv",       "--reuid=65534",
                "--regid=65534", "--clear-groups"};
    if (!capabilities.empty())
      words.insert(words.end(), {"--inh-caps=" + capabilities, "--ambient-caps=" + capabilities});
    words.insert(words.end(), command.begin(), command.end());
    return words;
  }

  Outcome with(const std::string& capabilities, Words arguments) const {
    arguments.insert(arguments.begin(), lockfilter_path);
    return run(as_nobody(capabilities, arguments));
  }

  /// An error and its remedy, and nothing else.
  static void expect_refusal(const Outcome& outcome, int status, const std::string& cause,
                             const std::string& remedy) {
    EXPECT_EQ(outcome.status, status) << outcome;
    EXPECT_THAT(outcome.err, testing::MatchesRegex(formatted(
                                 "lockfilter: error: [^\n]*{}[^\n]*\n(  [^\n]*\n)*hint: [^\n]*{}[^\n]*\n",
                                 cause, remedy)));
  }

  const Scratch home;
  const Words recording{"record", own_lock, "-a", "-F", "100", "--duration", "10ms"};
  const Words blaming{"blame", "-a", "--duration", "10ms"};
};

TEST_F(GuestPrivilege, ThreeCapabilitiesFindAStall) {
  const Stall stall({"cgroup"});
  EXPECT_THAT(with(usual, {"locks", "oom_lock"}).out, ContainsRegex("oom_lock .* mutex .* call-site"));
  EXPECT_THAT(with(usual, {"blame", "-p", stall.victim(), "--duration", "1500ms"}).out,
              ContainsRegex("on locks[^\n]*\n\ncgroup_mutex[^\n]*\n *[0-9]+%  mover"));
  const Outcome recorded = with(usual, {"record", named_lock, "-a", "-g", "-F", "200", "--duration", "1s"});
  // In 6.18 and 7.3, CAP_PERFMON is enough to read another user's map.
  if (run(as_nobody(usual, {"cat", "/proc/1/maps"})).status != 0) {
    EXPECT_THAT(recorded.err, Says("user frames", "CAP_SYS_PTRACE"));
  }
  EXPECT_THAT(with("", {"report"}).out, ContainsRegex("mover[^\n]*\n[^\n]* rcu [^\n]*rcu_sync_enter"));

  const Outcome doctor = with(usual, {"doctor"});
  EXPECT_EQ(doctor.out, run_lockfilter({"doctor"}).out);  // All that root can do.
  EXPECT_THAT(doctor.out, ContainsRegex("yes +function hooks"));
}

TEST_F(GuestPrivilege, TwoMoreReachOtherUsersAndTracepoints) {
  const std::string more = usual + ",+sys_ptrace,+dac_read_search";
  const Process busy(Words{workload_path, "protect", "1000000000", "0"});
  const std::string pid = std::to_string(busy.pid());
  const Words tracing{"record",
                      formatted("lock_held(mmap_lock@{}):W", pid),
                      "-p",
                      pid,
                      "-g",
                      "-e",
                      "tlb:tlb_flush",
                      "--duration",
                      "500ms"};
  expect_refusal(with(usual, tracing), 3, "/sys/kernel/tracing", "CAP_DAC_READ_SEARCH");
  expect_refusal(with(usual, {"compile", tracing[1]}), 3, "process " + pid, "CAP_SYS_PTRACE");
  EXPECT_THAT(with(more, tracing).err, Says("wrote "));
  EXPECT_THAT(with("", {"report", "--format", "folded"}).out, Says("workload::flip"));

  // To attach, any process with an event is a profiler.
  Sampler clock(software_event(PERF_COUNT_SW_CPU_CLOCK, 1'000'000), busy.pid());
  clock.enable();
  const Words attaching{"attach", own_lock, "--perf-pid", std::to_string(::getpid()), "--duration", "200ms"};
  expect_refusal(with(usual, attaching), 3, "cannot take the events", "CAP_SYS_PTRACE");
  EXPECT_THAT(with(more, attaching).err, ContainsRegex("seen [0-9]+, kept [1-9]"));
}

TEST_F(GuestPrivilege, TwoFilterPerf) {
  Words arguments = through_lockfilter(
      "comm == true", perf_record("data", {"--synth=no", "-e", "faults", "-c", "1", "--", "env", "true"}));
  const Outcome outcome = run(as_nobody("+bpf,+perfmon", arguments));
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(with("", {"report", "-i", "data", "--by", "comm"}).out, ContainsRegex("100.0%[^\n]* true\n"));
}

TEST_F(GuestPrivilege, EachMissingCapabilityIsNamed) {
  for (const Words& command : {recording, blaming}) {
    expect_refusal(with("", command), 3, "without CAP_BPF and CAP_PERFMON", "run as root, or with");
    expect_refusal(with("+perfmon,+syslog", command), 3, "without CAP_BPF", "run as root, or with");
    expect_refusal(with("+bpf,+syslog", command), 3, "without CAP_PERFMON", "run as root, or with");
  }
  expect_refusal(with("+bpf", {"compile", named_lock}), 3, "only zeros", "CAP_SYSLOG");
}

TEST_F(GuestPrivilege, Paranoid3TakesSysAdmin) {
  write_setting("/proc/sys/kernel/perf_event_paranoid", "3");
  for (const Words& command : {recording, blaming})
    expect_refusal(with(usual, command), 3, "perf_event_paranoid is 3", "CAP_SYS_ADMIN");
  EXPECT_THAT(with("+sys_admin,+syslog", recording).err, Says("wrote "));
}

TEST_F(GuestPrivilege, KptrRestrict2StopsNames) {
  write_setting("/proc/sys/kernel/kptr_restrict", "2");
  expect_refusal(run_lockfilter({"record", named_lock, "-a"}), 3, "only zeros", "kptr_restrict");
  const Outcome blame = run_lockfilter(blaming);
  EXPECT_EQ(blame.status, 0);
  EXPECT_THAT(blame.err, Says("warning", "kptr_restrict"));
}

TEST_F(GuestPrivilege, NoBtf) {
  for (const Words& arguments : {recording, blaming, Words{"record", "cpu == 0", "-a"}}) {
    Words command{
        "unshare",      "--mount", "sh", "-c", R"(mount -t tmpfs none /sys/kernel/btf && exec "$0" "$@")",
        lockfilter_path};
    command.insert(command.end(), arguments.begin(), arguments.end());
    expect_refusal(run(command), 4, "has no BTF", "CONFIG_DEBUG_INFO_BTF");
  }
}

TEST_F(GuestPrivilege, Lockdown) {
  write_setting("/sys/kernel/security/lockdown", "integrity");
  EXPECT_THAT(with(usual, recording).err, Says("wrote "));
  write_setting("/sys/kernel/security/lockdown", "confidentiality");
  for (const Words& command : {recording, blaming})
    expect_refusal(with(usual, command), 3, "lockdown", "lockdown=integrity");
  EXPECT_THAT(with(usual, {"record", "-v", own_lock, "-a"}).err, Says("PROG LOAD LOG"));
  ASSERT_EQ(run({"umount", "/sys/kernel/security"}).err, "");
  expect_refusal(with(usual, recording), 3, "lockdown", "lockdown=integrity");
}

}  // namespace
}  // namespace lockfilter::test
