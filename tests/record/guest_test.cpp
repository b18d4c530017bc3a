// Recordings of the whole system, of cgroups and of tracepoints.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cstring>

#include "base/file.hpp"
#include "base/helper_thread.hpp"
#include "base/text.hpp"
#include "kernel/cpus.hpp"
#include "profile/perfdata/reader.hpp"
#include "profile/record/events.hpp"
#include "profile/report/formats.hpp"
#include "tests/record/recording.hpp"
#include "tests/support/stalls.hpp"

namespace lockfilter::test {
namespace {

using report::Key;
using report::Row;
using report::State;

/// These change the system that they run on.
class Guest : public testing::Test {
  void SetUp() override { ASSERT_NE(std::getenv("GUEST_NAME"), nullptr) << "run this with tools/guest"; }
};

const std::string cgroups = "/sys/fs/cgroup";

std::string make_cgroup(const std::string& path) {
  ::mkdir((cgroups + path).c_str(), 0755);
  return cgroups + path;
}

Row heaviest(const Recording& recording, const report::Keys& keys) {
  return group_by(recording.rows(), keys).at(0);
}

TEST_F(Guest, TheHolderOfCgroupMutexIsAsleep) {
  const Stall stall({"cgroup"});
  const Recording recording({"lock_held(cgroup_mutex)", "-a", "-g", "-F", "500", "--duration", "4s"});
  const Row first = heaviest(recording, {Key::lock, Key::comm, Key::state, Key::stack});
  EXPECT_EQ(first.lock, "cgroup_mutex");
  EXPECT_EQ(first.comm, "mover") << recording;
  EXPECT_EQ(first.state, State::sleeping) << recording;
  EXPECT_TRUE(calls(first, "rcu_sync_enter")) << recording;
  EXPECT_THAT(report::text(recording.profile, {}, {20}),
              testing::ContainsRegex("mover[^\n]*\n[^\n]* rcu [^\n]*rcu_sync_enter"));
  // The victim sleeps too, waiting for the lock and between rounds, but not as its holder.
  EXPECT_EQ(recording.samples(in("do_nanosleep")), 0U) << recording;
  EXPECT_LT(recording.profile.metrics[0].weight, recording.summary.at("duration_ns")) << recording;
}

TEST_F(Guest, TheHolderOfRtnlMutexIsIpAddingAndDeleting) {
  load_module("veth");
  const Scratch scratch;
  // A timer falls into each of the two calls in about half of the rounds.
  const std::string batch =
      scratch.write("batch", join(Words(45, "link add near type veth peer name far\nlink del near\n"), ""));
  const Stall stall({"rtnl"});
  const Recording recording({"lock_held(rtnl_mutex)", "-a", "-g", "-F", "500", "--", "ip", "-batch", batch});
  const auto by_ip = [](std::string_view function, State state) {
    return [=](const Row& row) { return row.comm == "ip" && row.state == state && calls(row, function); };
  };
  EXPECT_EQ(heaviest(recording, {Key::comm}).comm, "ip") << recording;
  EXPECT_GT(recording.samples(by_ip("veth_newlink", State::running)), 0U) << recording;
  EXPECT_GT(recording.samples(by_ip("rtnl_dellink", State::running)), 0U) << recording;
  EXPECT_GT(recording.samples(by_ip("synchronize_rcu", State::sleeping)), 0U) << recording;
  // It waits for callbacks only after it has let go.
  EXPECT_EQ(recording.samples(in("netdev_wait_allrefs")), 0U) << recording;
}

TEST_F(Guest, AThrottledTaskInACgroupOnOneCpu) {
  write_setting(cgroups + "/cgroup.subtree_control", "+cpu");
  write_setting(make_cgroup("/slow") + "/cpu.max", "10000 100000");
  const auto spin_in = [](const std::string& cgroup, int cpu, const char* name) {
    return std::function<int()>([=] {
      pin_to_cpu(cpu);
      write_setting(make_cgroup(cgroup) + "/cgroup.procs", "0");
      return looping(name, [] { asm volatile(""); })();
    });
  };
  const Process wanted(spin_in("/slow/inner", 1, "wanted")),
      elsewhere(spin_in("/slow/inner", 0, "elsewhere"));
  // Most of these are waiting for the CPU when the quota runs out.
  const Process second(spin_in("/slow/inner", 1, "wanted")), third(spin_in("/slow/inner", 1, "wanted"));
  await_name(second, "wanted");
  await_name(third, "wanted");
  const Process outside(looping("outside", [] { ::usleep(10'000); }));
  await_name(wanted, "wanted");
  await_name(elsewhere, "elsewhere");
  const Recording recording({"pid > 0", "-G", "/slow", "-C", "1", "-F", "500", "--duration", "2s"});
  EXPECT_EQ(heaviest(recording, {Key::state}).state, State::throttled) << recording;
  const auto time_in = [&](State state) {
    return recording.weight([state](const Row& row) { return row.state == state; });
  };
  EXPECT_GT(time_in(State::throttled), 2 * time_in(State::preempted)) << recording;
  for (const Row& row : recording.rows()) {
    EXPECT_EQ(row.comm, "wanted");
    EXPECT_EQ(row.cgroup, "/slow/inner");
  }
}

/// The value of a tracepoint's field in each sample of a recording.
std::vector<std::uint64_t> field_values(const Recording& recording, const record::Tracepoint::Field& field) {
  std::vector<std::uint64_t> values;
  perfdata::Reader(open_for_reading(recording.path).get(), recording.path)
      .read([&](const perfdata::Record& record) {
        if (const auto* sample = std::get_if<perfdata::Sample>(&record)) {
          std::memcpy(&values.emplace_back(), sample->raw.data() + field.offset, field.size);
        }
      });
  return values;
}

/// Not from the heap, which may have such pages already.
void fault_in_a_mebibyte() {
  constexpr std::size_t size = 1 << 20;
  void* memory = ::mmap(nullptr, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  std::memset(memory, 1, size);
  ::munmap(memory, size);
}

TEST_F(Guest, AllocationsThatMayReclaimUnderALock) {
  const record::Tracepoint tracepoint = record::find_tracepoint("kmem", "mm_page_alloc");
  const Fd other_recording =
      kernel::open_event({.type = PERF_TYPE_TRACEPOINT, .config = tracepoint.id}, 0, -1, "ours");
  const auto count = [&] {
    std::uint64_t value = 0;
    return ::read(other_recording.get(), &value, sizeof value) > 0 ? value : 0;
  };
  const Recording recording({"gfp_flags & 0x400 && (lock_held(mutex) || lock_held(rwsem))", "-e",
                             "kmem:mm_page_alloc", "-a", "--call-graph", "fp"},
                            [&](const Process&) {
                              const std::uint64_t before = count();
                              fault_in_a_mebibyte();
                              EXPECT_GE(count() - before, 200U);
                              run({workload_path, "protect", "1", "0"});
                            });
  const auto populates = [](const Row& row) {
    return row.comm == "record_workload" && row.lock == "mmap_lock" && calls(row, "__mm_populate");
  };
  EXPECT_GE(recording.samples(populates), 4096U) << recording;
  EXPECT_EQ(recording.samples([](const Row& row) { return row.lock.empty(); }), 0U) << recording;
  for (const std::uint64_t flags : field_values(recording, *tracepoint.field("gfp_flags")))
    ASSERT_TRUE(flags & 0x400);
}

TEST_F(Guest, DirectReclaimUnderAMutex) {
  // The kernel grows the pool of huge pages under a mutex, until no memory is left.
  const Recording recording({"order > 0 && lock_held(mutex)", "-e", "vmscan:mm_vmscan_direct_reclaim_begin",
                             "-g", "--", "sh", "-c",
                             "echo 9999 >/proc/sys/vm/nr_hugepages; echo 0 >/proc/sys/vm/nr_hugepages"});
  EXPECT_GT(
      recording.samples(in("set_max_huge_pages")) + recording.samples(in("__nr_hugepages_store_common")), 0U)
      << recording;
  EXPECT_THAT(std::string(heaviest(recording, {Key::lock}).lock),
              testing::MatchesRegex("hstates\\+0|0x.* as mutex"));
}

TEST_F(Guest, ATracepointsTextAndSignedFieldsInAPidNamespace) {
  const Scratch scratch;
  const std::string path = scratch.path("perf.data");
  const Outcome outcome =
      run({"unshare", "--pid", "--fork", "--mount-proc", lockfilter_path, "record", "-o", path, "-e",
           "sched:sched_process_exec", "filename ~ \"*/true\" && old_pid > -1", "--", "sh", "-c",
           "for name in true false true; do /bin/$name & echo $name $!; wait; done"});
  const report::Profile profile = report::read_profile(open_for_reading(path).get(), path);
  ASSERT_EQ(profile.samples, 2U) << outcome;
  for (const Row& row : profile.metrics[0].rows) {
    EXPECT_THAT(outcome.out, testing::HasSubstr(formatted("{} {}\n", row.comm, row.pid.value_or(0))));
    EXPECT_EQ(row.comm, "true");
  }
}

TEST_F(Guest, ATracepointsFieldsCompileWithItsEvent) {
  const std::string filter = "filename ~ \"*/true\" && old_pid > -1";
  const Outcome outcome = run_lockfilter({"compile", filter, "-e", "sched:sched_process_exec"});
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out, testing::StartsWith(filter + "\n"));
  const Outcome other = run_lockfilter({"compile", filter, "-e", "sched:sched_switch", "--parse-only"});
  EXPECT_EQ(other.status, 2);
  EXPECT_THAT(other.err, testing::HasSubstr("filename"));
}

TEST_F(Guest, MajorFaults) {
  const Recording recording({"addr >= 0x10000000 && addr < 0x20000000 && !lock_held(mmap_lock):W", "-e",
                             "major-faults", "--", workload_path, "fault", "/usr/bin/tar", "40"});
  EXPECT_EQ(recording.samples(in("workload::fault")), 40U) << recording;
}

// Listing the holder's mappings would wait for that very lock. It can never exit, so this test is the last.
TEST_F(Guest, AHolderOfMmapLockThatNeverWakes) {
  const std::string hold =
      "open F, q(>/proc/truth); select undef, undef, undef, 0.01; "
      "syswrite F, q(mmap.write); select undef, undef, undef, 9999";
  const std::string script = R"([ -e /proc/truth ] || insmod $0/$GUEST_NAME/truth.ko
                                perl -e "$1" >/dev/null 2>&1 & echo $!)";
  const Outcome started = run({"sh", "-c", script, formatted("{}/module", LOCKFILTER_BINARY_DIR), hold});
  const std::string holder(trim(started.out));
  ASSERT_NE(holder, "") << started;
  ASSERT_TRUE(
      eventually([&] { return read_file("/proc/" + holder + "/io").find("wchar: 0") == std::string::npos; }));
  const Recording recording({"lock_held(mmap_lock):W", "-a", "-g", "-F", "100", "--duration", "500ms"});
  const Row& first = recording.rows().at(0);
  EXPECT_EQ(value_of(first, Key::pid), holder) << recording;
  EXPECT_EQ(first.lock, "mmap_lock");
  EXPECT_EQ(first.state, State::sleeping);
  EXPECT_TRUE(calls(first, "do_select")) << recording;
  EXPECT_EQ(recording.samples(in("do_wait")), 0U) << recording;  // This test sleeps throughout as well.
  // 6.18 and 7.3 list a process's mappings without its mmap_lock.
  const bool is_map_stuck = !HelperThread().try_call([=] { return read_file("/proc/" + holder + "/maps"); });
  EXPECT_EQ(recording.outcome.err.find("process " + holder + " have no names") != std::string::npos,
            is_map_stuck)
      << recording;
}

}  // namespace
}  // namespace lockfilter::test
