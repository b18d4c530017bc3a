// Silence means that all is well, and an alarm that it is not.
#include <fcntl.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include <mutex>
#include <regex>
#include <thread>

#include "filter/attach/user_memory.hpp"
#include "profile/record/running_maps.hpp"
#include "stalls/kinds/kinds.hpp"
#include "tests/answers/stage.hpp"
#include "tests/held/truth.hpp"
#include "tests/support/disk.hpp"
#include "tests/support/hanging_fuse.hpp"

namespace lockfilter::test {
namespace {

using testing::HasSubstr;

TEST(Members, ThisKernelHasAllThatAreRead) {
  const Json doctor = parse_json(must_run({lockfilter_path, "doctor", "--format", "json"}));
  for (const Json& check : doctor.at("checks")) {
    const bool is_wanted = check.at("name") == "struct members" || check.at("name") == "user memory";
    EXPECT_TRUE(!is_wanted || check.at("ok") == true) << check;
  }
}

/// Each member that a source file names, such as "inode.i_sb".
Words members_read_in(const std::string& source) {
  static const std::regex member(R"re("([a-z_0-9]+)",\s+"([a-z_0-9.]+)"\))re");
  Words members;
  for (std::sregex_iterator match(source.begin(), source.end(), member), end; match != end; ++match) {
    // Those are the arguments of structs_of().
    if (!match->prefix().str().ends_with("structs_of("))
      members.push_back(formatted("{}.{}", match->str(1), match->str(2)));
  }
  return members;
}

TEST(NativeMembers, AllThatNameAnObjectAreListed) {
  const std::string listed = kernel::paths_reader.members + kernel::objects_reader.members;
  for (const char* file : {"kernel/objects.cpp", "kernel/object_names.cpp", "kernel/paths.cpp",
                           "filter/attach/kernel_paths.cpp"}) {
    const Words members = members_read_in(read_file(formatted("{}/{}", LOCKFILTER_SOURCE_DIR, file)));
    EXPECT_GT(members.size(), 5U) << file;
    for (const std::string& member : members) EXPECT_THAT(listed, HasSubstr(member)) << file;
  }
}

TEST(NativeMembers, AllThatAFinderReadsAreListed) {
  std::size_t count = 0;
  for (const auto& file : std::filesystem::directory_iterator(LOCKFILTER_SOURCE_DIR "/stalls/kinds")) {
    const std::string source = read_file(file.path());
    const auto kind =
        std::ranges::find_if(stalls::snapshot::wait_kinds, [&](const stalls::snapshot::WaitKind* each) {
          return source.find(formatted("{{\"{}\"", each->reader.subject)) != std::string::npos;
        });
    if (kind == stalls::snapshot::wait_kinds.end()) continue;
    for (const std::string& member : members_read_in(source)) {
      EXPECT_THAT((*kind)->reader.members, HasSubstr(member)) << file.path();
      ++count;
    }
  }
  EXPECT_GT(count, 80U);
}

TEST(NativeMembers, AFinderThatLacksOneIsOffAndEachCommandThatNeedsItSaysSo) {
  const Scratch scratch;
  const Staged stall({"flock", "process"}, 0, scratch.path());
  const std::string pid = std::to_string(stall.waiters().begin()->second);
  const auto without = [](const char* member, const Words& arguments) {
    const Outcome outcome =
        run(Words{"env", formatted("LOCKFILTER_WITHOUT={}", member), lockfilter_path} + arguments);
    return outcome.err + outcome.out;
  };
  for (const Words& command :
       {Words{"doctor"}, Words{"why", "-p", pid}, Words{"blame", "-p", pid, "--duration", "300ms"},
        Words{"watch", "-p", pid, "--dir", scratch.path("dir"), "--duration", "100ms"}})
    EXPECT_THAT(without("task_struct.tgid", command), HasSubstr("struct task_struct has no member tgid"))
        << command[0];
  EXPECT_THAT(without("task_struct.tgid", {"why", "-p", pid}), testing::Not(HasSubstr("nothing is stuck")));
  EXPECT_THAT(without("dentry.d_name.hash_len", {"blame", "--", "true"}),
              HasSubstr("has no member d_name.hash_len"));
  EXPECT_THAT(without("wq_barrier.task", {"why", "-p", pid}), testing::Not(HasSubstr("warning")));
}

// So it is without CONFIG_FAIR_GROUP_SCHED, and for a sleeper that has been moved to another CPU.
TEST(NativeSilence, AWaiterWhoseAgeIsNotKnownIsTimedFromTheScanThatFindsIt) {
  const Scratch scratch;
  const Staged stall({"mutex", "thread"}, 0, scratch.path());
  const Process watch(Words{"env", "LOCKFILTER_WITHOUT=cfs_rq.rq", lockfilter_path, "watch", "--dir",
                            scratch.path("dir"), "-p", std::to_string(stall.waiters().begin()->second)});
  await_incident(scratch.path("dir"), {{"/root/comm", "H0"}});
  EXPECT_THAT(watch.err(), HasSubstr("lacks CONFIG_FAIR_GROUP_SCHED"));
}

TEST(NativeSilence, AStandbyIsOneIncidentAndNoHangButTwoWaitersAreOne) {
  for (const int waiters : {1, 2}) {
    const Scratch scratch;
    const Staged stall({"flock", "process", waiters}, 0, scratch.path());
    const std::string metrics = scratch.path("metrics"), labels = R"({class="flock",cause="timer"})";
    const Watch watch(scratch.path("dir"),
                      {"-p", std::to_string(stall.waiters().begin()->second), "--metrics", metrics});
    ASSERT_TRUE(eventually([&] { return metric_in(metrics, "lockfilter_stalls_total" + labels) == 1; }))
        << read_file(metrics);
    EXPECT_EQ(metric_in(metrics, "lockfilter_stalls_in_progress" + labels), waiters - 1);
    await_incident(scratch.path("dir"), {{"/victim_count", waiters}});
    EXPECT_EQ(incidents_in(scratch.path("dir")).size(), 1U);
  }
}

TEST(NativeSilence, AProgramThatIsOverwrittenHasItsNewNames) {
  const Scratch scratch;
  const std::string program = scratch.path("program");
  const Watch watch(scratch.path("dir"), {"-p", std::to_string(::getpid())});
  // It keeps watch awake, and so whatever that has read.
  const Staged stall({"mutex", "thread"}, 0, scratch.path());
  must_run({"cp", mutexes_path, program});
  {
    const Ready first({program, "deadlock"});
    await_incident(scratch.path("dir"), {{"/chains/0/cycle", true}});
  }
  must_run({"cp", cued_path, program});
  const Ready second({program, "futex", "1500"});
  second.signal(SIGUSR1);
  await_incident(scratch.path("dir"),
                 {{"/locks/0/object", "cued_mutex"}, {"/locks/0/victims/0/pid", second.pid()}});
}

TEST(UserMemory, HasTheBytesAndTheMapThatTheKernelGives) {
  const auto machine = LiveMachine::open("");
  const Address mm = machine->mm_of(::getpid());
  const UserMemory& memory = machine->user_memory();
  const std::size_t page = LF_PAGE_SIZE;
  // Enough of them for a tree of three levels.
  constexpr std::size_t pages = 1200;
  auto* const bytes = static_cast<char*>(::mmap(nullptr, pages * page, PROT_READ | PROT_WRITE,
                                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0));
  for (std::size_t i = 4; i < pages; i += 2) ::mprotect(bytes + i * page, page, PROT_READ | PROT_EXEC);
  std::ranges::copy(std::string_view("across"), bytes + page - 3);
  const auto start = reinterpret_cast<Address>(bytes);
  EXPECT_EQ(memory.read(mm, start + page - 3, 6), "across");
  EXPECT_EQ(memory.read(mm, start + page, 2 * page).size(), page);
  ::mprotect(bytes, page, PROT_NONE);  // Its entry is then as NUMA balancing leaves it.
  EXPECT_EQ(memory.read(mm, start + page - 3, 3), "acr");

  Words ours, kernels, warnings;
  for (const UserMapping& each : memory.code_of(mm))
    ours.push_back(formatted("{} {} {} {} {}", each.start, each.end, each.file_offset, each.inode,
                             each.path.empty() ? "//anon" : each.path));
  for (const perfdata::Mmap& each : record::read_running_maps({::getpid()}, warnings)) {
    if (each.path != "[vsyscall]")
      kernels.push_back(formatted("{} {} {} {} {}", each.start, each.start + each.size, each.file_offset,
                                  each.inode, each.path));
  }
  EXPECT_EQ(ours, kernels);
  ::munmap(bytes, pages * page);
}

TEST(GuestSilence, AStuckMmapLockHidesNoMutexAndHoldsUpNoThreadOfOurs) {
  const Scratch scratch;
  const Disk disk("ext4");
  const Fd file{::open(disk.path("mapped").c_str(), O_RDWR | O_CREAT, 0600)};
  ASSERT_EQ(::ftruncate(file.get(), LF_PAGE_SIZE), 0);
  const Watch watch(scratch.path("dir"), {"-p", std::to_string(::getpid())});
  static std::mutex arena;
  const Process app([&] {
    static std::atomic<int> stage;
    void* const page = ::mmap(nullptr, LF_PAGE_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
    const auto start = [](int at, const char* name, const std::function<void()>& step) {
      std::thread([=] {
        ::prctl(PR_SET_NAME, name);
        while (stage < at) ::usleep(20'000);
        step();
      }).detach();
    };
    constexpr int populate_for_writing = 23;
    start(1, "faulter", [page] { ::madvise(page, LF_PAGE_SIZE, populate_for_writing); });
    start(2, "mapper", [] {
      arena.lock(),
          std::ignore = ::mmap(nullptr, LF_PAGE_SIZE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    });
    for (int i = 0; i < 20; ++i) start(3, "worker", [] { arena.lock(); });
    // The workers must reach the futex with no page fault, so a child's missing pages are all filled in
    // first.
    for (const perfdata::Mmap& code : [] {
           Words unused;
           return record::read_running_maps({::getpid()}, unused);
         }())
      ::mlock(reinterpret_cast<void*>(code.start), code.size);  // NOLINT(*int-to-ptr)
    arena.lock(), arena.unlock();
    ::usleep(300'000);
    ::ioctl(file.get(), FIFREEZE, 0);
    for (stage = 1; stage < 3; ++stage) ::usleep(200'000);
    return ::pause();
  });
  const AtEnd thaw{[&] { run({"fsfreeze", "--unfreeze", disk.path()}); }};
  const Json incident =
      await_incident(scratch.path("dir"), {{"/locks/0/kind", "futex"}, {"/cause", "frozen"}});
  EXPECT_EQ(incident.at("locks").at(0).at("victims").size(), 20U) << summaries_in(scratch.path("dir"));
  EXPECT_THAT(incident.at("locks").at(0).at("object").dump(), HasSubstr("arena"));

  // Another hang, meanwhile.
  const Staged other({"mutex", "thread"}, 0, scratch.path());
  await_incident(scratch.path("dir"), {{"/root/comm", "H0"}});
  const Json chains = Why().chains;
  EXPECT_THAT(names_in(chains.at(0)), testing::ElementsAre("worker", "mapper", "faulter")) << chains;
  EXPECT_THAT(chains.dump(), testing::Not(HasSubstr("\"lockfilter\"")));
}

TEST(GuestSilence, AWriteInDirtyThrottlingIsOneWait) {
  const Scratch scratch;
  const Disk disk("ext4");
  const Watch watch(scratch.path("dir"), {"-p", std::to_string(::getpid())});
  const Fd log{::creat(disk.path("log").c_str(), 0600)};
  // With its blocks in place, writeback takes no lock of the file's that it could keep on the stopped disk.
  const std::vector<char> lines(16 << 20);
  ASSERT_EQ(::write(log.get(), lines.data(), lines.size()), std::ssize(lines));
  ASSERT_EQ(::fsync(log.get()), 0);
  write_setting("/proc/sys/vm/dirty_bytes", "2000000");
  disk.suspend();
  const Process logger([&] { return ::pwrite(log.get(), lines.data(), lines.size(), 0); });
  const AtEnd relieve{[&] {
    write_setting("/proc/sys/vm/dirty_ratio", "20");
    disk.resume();
  }};
  const Json incident = await_incident(
      scratch.path("dir"),
      {{"/cause", "dirty-throttle"}, {"/chains/0/links/0/tid", logger.pid()}, {"/ongoing", true}});
  EXPECT_GE(incident.at("duration_ns"), 1e9);
  for (const Json& chain : chains_of(logger, Why({"-p", std::to_string(logger.pid())})))
    EXPECT_EQ(chain.at("cause"), "dirty-throttle") << chain;
  EXPECT_EQ(std::ranges::count(incidents_in(scratch.path("dir")), "dirty-throttle",
                               [](const Json& each) { return each.at("cause"); }),
            1)
      << summaries_in(scratch.path("dir"));
}

TEST(GuestSilence, AStoppedFuseServerIsAnIncident) {
  const Scratch scratch;
  const HangingFuse fuse("/bin/true");
  const Watch watch(scratch.path("dir"), {"-p", std::to_string(::getpid())});
  fuse.server().signal(SIGSTOP);
  ASSERT_TRUE(eventually(
      [&] { return status_value(formatted("/proc/{}", fuse.server().pid()), "State")->starts_with('T'); }));
  Callers callers([&] { fuse.server().signal(SIGCONT); });
  callers.add("client", [&] { return ::access(fuse.file().c_str(), F_OK); });
  await_incident(scratch.path("dir"),
                 {{"/cause", "fuse"}, {"/cause_object", fuse.mount()}, {"/root/pid", fuse.server().pid()}});
}

TEST(GuestSilence, AModuleThatIsLoadedLaterHasItsNames) {
  const Scratch scratch;
  guest_kernel();
  must_run({"rmmod", "truth"});
  const Watch watch(scratch.path("dir"), {"-p", std::to_string(::getpid())});
  reload_module();
  Actor holder, waiter;
  holder.act("mutex_a.take");
  waiter.block_on("mutex_a.take mutex_a.drop");
  const AtEnd release{[&] { holder.act("mutex_a.drop"); }};
  await_incident(scratch.path("dir"), {{"/locks/0/name", "truth:mutex_a"}, {"/root/tid", holder.tid()}});
}

}  // namespace
}  // namespace lockfilter::test
