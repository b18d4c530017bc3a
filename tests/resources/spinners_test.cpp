// Spinning is waiting, even where no tracepoint reports it. These need CPUs that run in parallel.
#include <fcntl.h>
#include <sys/inotify.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <atomic>
#include <list>

#include "examples/pin_to_cpu.hpp"
#include "kallsyms/functions.hpp"
#include "tests/held/truth.hpp"
#include "tests/resources/scene.hpp"
#include "tests/support/disk.hpp"
#include "tests/support/sampler.hpp"

namespace lockfilter::test {
namespace {

TEST(Spinners, AWriterBehindARunningOwnerWaitsForAsLongAsItTimesItself) {
  const Scratch scratch;
  const std::string path = scratch.write("log", ""), bulk(128 << 20, 'x');
  const Fd file{::open(path.c_str(), O_WRONLY | O_CLOEXEC)};
  struct Shared {
    std::atomic<bool> is_timed;
    std::atomic<std::uint64_t> waited_ns;
  };
  auto& shared = *static_cast<Shared*>(
      ::mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));

  // Each has a CPU to itself, so the victim never has to sleep.
  const Process writer(looping("writer", [&] {
    pin_to_cpu(0);
    if (shared.is_timed) std::ignore = ::pwrite(file.get(), bulk.data(), bulk.size(), 0);
    ::usleep(5000);
  }));
  const Process victim(looping("victim", [&] {
    pin_to_cpu(1);
    const auto start = std::chrono::steady_clock::now();
    ::fchmod(file.get(), 0600);
    if (const auto length = std::chrono::steady_clock::now() - start; length > std::chrono::milliseconds{1})
      shared.waited_ns += length.count();
    ::usleep(1000);
  }));

  const Blame blame({"-p", std::to_string(victim.pid())}, [&](const Process&) {
    shared.is_timed = true;
    ASSERT_TRUE(eventually([&] { return shared.waited_ns > 1'500'000'000; }));
    shared.is_timed = false;
    const std::uint64_t before = switches_of(writer.pid());
    ASSERT_TRUE(eventually([&] { return switches_of(writer.pid()) > before + 2; }));
  });
  EXPECT_EQ(blame.lock().at("object"), path) << blame;
  const double ratio = blame.lock().at("wait_ns").get<double>() / shared.waited_ns;
  std::cout << "blame's total over the victim's own: " << ratio << "\n";
  EXPECT_NEAR(ratio, 1, 0.1) << blame;
  EXPECT_EQ(blame.lock().at("victims").at(0).at("operation"), "fchmod");
  EXPECT_GT(blame.share_with({{"comm", "writer"}, {"evidence", "owner"}, {"operation", "pwrite64"}}), 0.8)
      << blame;
}

TEST(GuestSpinners, AThreadCallsMmapWhileAnotherForks) {
  const Scratch scratch;
  const Cued cued({"fork", "250"});
  double waited_ns = 0;
  const Blame blame({"-p", cued.id()}, [&](const Process&) {
    for (int i = 0; i < 4; ++i) waited_ns += cued.stall();
  });
  EXPECT_THAT(text_of(blame), Says("cause: holder holds mmap_lock@" + cued.id() + " in clone"));
  const double ratio = blame.lock().at("wait_ns").get<double>() / waited_ns;
  std::cout << "blame's total over the victim's own: " << ratio << "\n";
  EXPECT_NEAR(ratio, 1, 0.1);

  const Watch watch(scratch.path("dir"), {"-p", cued.id(), "--over", "50ms"});
  for (int stalls = 1; stalls <= 4; ++stalls) {
    ASSERT_TRUE(eventually([&] { return watch.is_asleep(); }));
    ASSERT_GT(cued.stall(), 75e6);
    await_incident(
        scratch.path("dir"),
        {{"/class", "mmap_lock"}, {"/root/comm", "holder"}, {"/repeats", stalls}, {"/ongoing", false}});
  }
}

TEST(GuestSpinners, InotifyWalksADirectorysNegativeDentries) {
  const Disk disk("ext4");
  const std::string folder = disk.path("cache");
  ::mkdir(folder.c_str(), 0700);
  const Fd directory{::open(folder.c_str(), O_PATH | O_CLOEXEC)}, events{::inotify_init1(IN_CLOEXEC)};
  for (int i = 0; i < 200'000; ++i) ::faccessat(directory.get(), std::to_string(i).c_str(), F_OK, 0);
  const Process watcher(looping("watcher", [&] {
    pin_to_cpu(0);
    ::inotify_rm_watch(events.get(), ::inotify_add_watch(events.get(), folder.c_str(), IN_MODIFY));
    ::usleep(2000);
  }));
  const Process app(looping("app", [&] {
    pin_to_cpu(1);
    ::close(::open(folder.c_str(), O_PATH));
    ::usleep(1000);
  }));

  const Blame blame = blame_of(app, "6s");
  EXPECT_THAT(text_of(blame),
              Says("cause: watcher holds dentry::d_lockref.lock of " + folder + " in inotify_"));
  EXPECT_EQ(blame.lock().at("kind"), "spinlock");
  EXPECT_GT(blame.lock().at("wait_ns").get<double>(), 0.3 * blame.json.at("duration_ns").get<double>());
  EXPECT_GT(blame.share("watcher", "fsnotify") + blame.share("watcher", "__fsnotify"), 0.5) << blame;
}

void hold_spinlock_for_600_ms() {
  pin_to_cpu(0);
  const AtEnd unpin{[] { pin_to_cpu(-1); }};
  act(formatted("slab_spin.take {} slab_spin.drop", repeated(12, "delay=50000")));
}

TEST(GuestSpinners, WatchFindsALongSpinForASpinlockWithItsSlowTimers) {
  const Scratch scratch;
  guest_kernel();
  const Watch watch(scratch.path("dir"), {"-p", std::to_string(::getpid())});
  const Hammer waiter("slab_spin.take slab_spin.drop", 1);
  hold_spinlock_for_600_ms();
  const Json incident = await_incident(
      scratch.path("dir"), {{"/locks/0/kind", "spinlock"}, {"/ongoing", false}, {"/trigger", "wait"}});
  EXPECT_EQ(incident.at("locks").at(0).at("victims").at(0).at("tid"), waiter.tid());
  EXPECT_NEAR(incident.at("locks").at(0).at("longest_ns"), 600e6, 200e6);
}

TEST(GuestSpinners, WatchKeepsASpinThatBeginsAndEndsWhileItDetachesItsHooks) {
  const Scratch scratch;
  guest_kernel();
  const Watch watch(scratch.path("dir"), {"-p", std::to_string(::getpid())});
  Actor holder, sleeper;
  holder.act("mutex_a.take");
  sleeper.block_on("mutex_a.take mutex_a.drop");
  await_incident(scratch.path("dir"), {{"/root/tid", holder.tid()}});
  holder.act(formatted("at={} chosen.mutex mutex_a.drop", hex(module_symbol("tracepoints_mutex"))));
  sleeper.finish();
  // Its thread that detaches has to wait for that mutex.
  EXPECT_TRUE(eventually([&] { return watch.has_thread_in("tracepoint_probe_unregister"); }));
  int spinner = 0;
  {
    const Hammer waiter("slab_spin.take slab_spin.drop", 1);
    spinner = waiter.tid();
    hold_spinlock_for_600_ms();
  }
  holder.act("chosen.end_mutex");
  const Json incident =
      await_incident(scratch.path("dir"), {{"/locks/0/victims/0/tid", spinner}, {"/ongoing", false}});
  EXPECT_NEAR(incident.at("locks").at(0).at("longest_ns"), 600e6, 200e6);
}

// Neither part is as long as --over, and the spin is too short to wake watch.
TEST(GuestSpinners, WatchTimesASpinAndTheSleepThatFollowsAsOneWait) {
  const Scratch scratch;
  guest_kernel();
  const Watch watch(scratch.path("dir"),
                    {"-p", std::to_string(::getpid()), "--over", "2s", "--share", "off"});
  Actor holder, waiter;
  pin_to_cpu(0, holder.tid());
  pin_to_cpu(1, waiter.tid());
  holder.act("rwsem_a.write");
  holder.start(formatted("{} sleep=1700 rwsem_a.end_write", repeated(16, "delay=50000")));
  ::usleep(50'000);
  waiter.act("timed=rwsem_a.write rwsem_a.end_write");
  holder.finish();
  const TrueTime wait = true_times().at(0);
  const Json incident = await_incident(scratch.path("dir"), {{"/ongoing", false}});
  EXPECT_EQ(incident.at("root").at("tid"), holder.tid());
  EXPECT_NEAR(incident.at("locks").at(0).at("longest_ns"), wait.after - wait.before, 200e6);
}

TEST(GuestSpinners, LockWaitingKeepsJustTheSamplesOfASpin) {
  const kallsyms::Functions functions = (guest_kernel(), kallsyms::Functions::running());
  const auto spins = [&](const Sampler::Sample& sample) {
    const std::string_view function = functions.name_at(sample.ip);
    return function.ends_with("spin_lock_slowpath") || function == "rwsem_spin_on_owner";
  };
  const auto works = [](const Sampler::Sample& sample) { return state_at(sample.ip) == 2; };
  pin_to_cpu(1);
  const AtEnd unpin{[] { pin_to_cpu(-1); }};
  for (const auto& [lock, take, drop] :
       {std::array{"spin_a", "take", "drop"}, std::array{"rwsem_a", "write", "end_write"}}) {
    const Hammer holder(formatted("{0}.{1} work=1 work=1 {0}.{2} work=3", lock, take, drop), 0);
    Filter waiting(compile(formatted("lock_waiting({})", lock), guest_kernel())),
        others(compile(formatted("!lock_waiting({})", lock), guest_kernel()));
    const auto kept_by =
        [&, script = formatted("repeat=120 {0}.{1} {0}.{2} work=2", lock, take, drop)](Filter& filter) {
          Sampler sampler(software_event(PERF_COUNT_SW_CPU_CLOCK, 1'000'000));
          const Attachment attachment = filter.attach(sampler.fd());
          return sampler.during([&] { act(script); });
        };
    const auto kept = kept_by(waiting), rest = kept_by(others);
    EXPECT_GT(std::ranges::count_if(kept, spins), 10) << lock;
    EXPECT_EQ(std::ranges::count_if(kept, works), 0) << lock;
    EXPECT_GT(std::ranges::count_if(rest, works), 10) << lock;
    // A sample can fall between the release and the spinner's noticing that.
    EXPECT_LE(std::ranges::count_if(rest, spins), std::ranges::count_if(kept, spins) / 10) << lock;
  }
}

TEST(GuestSpinners, LockBlockingAgreesForAnyLock) {
  guest_kernel();
  const Hammer holder("rwsem_a.write work=1 work=1 rwsem_a.end_write work=3", 0),
      waiter("rwsem_a.write rwsem_a.end_write work=2", 1);
  Filter filter(compile("lock_blocking(any)", guest_kernel()));
  Sampler of_holder(software_event(PERF_COUNT_SW_CPU_CLOCK, 1'000'000), holder.tid()),
      of_waiter(software_event(PERF_COUNT_SW_CPU_CLOCK, 1'000'000), waiter.tid());
  const Attachment one = filter.attach(of_holder.fd()), other = filter.attach(of_waiter.fd());
  of_waiter.enable();
  const auto kept = of_holder.during([] { ::usleep(700'000); });
  const auto is_in = [](int state) {
    return [state](const Sampler::Sample& sample) { return state_at(sample.ip) == state; };
  };
  EXPECT_GT(std::ranges::count_if(kept, is_in(1)), 30);
  EXPECT_EQ(std::ranges::count_if(kept, is_in(3)), 0);
}

// why needs a CPU too.
TEST(GuestWithManyCpus, WhyListsSpinnersWithTheirHolder) {
  guest_kernel();
  pin_to_cpu(0);
  const AtEnd unpin{[] { pin_to_cpu(-1); }};
  for (const auto& [lock, take, drop] :
       {std::array{"slab_spin", "take", "drop"}, std::array{"rwsem_a", "write", "end_write"},
        std::array{"mutex_a", "take", "drop"}}) {
    const auto on_cpu = [](int cpu, const std::string& script) {
      return [=] { return pin_to_cpu(cpu), act(script), 0; };
    };
    Process holder(on_cpu(1, formatted("{0}.{1} task.loop {0}.{2}", lock, take, drop)));
    ::usleep(500'000);
    Process waiter(on_cpu(2, formatted("{0}.{1} {0}.{2}", lock, take, drop)));
    ::usleep(500'000);
    const Why why({"-p", std::to_string(waiter.pid())});
    act("task.free");
    EXPECT_THAT(tids_in(why.of(waiter.pid())), testing::ElementsAre(waiter.pid(), holder.pid())) << lock;
    holder.wait();
    waiter.wait();
  }
}

// Only the second waiter in line fires a tracepoint.
TEST(GuestWithManyCpus, BlameSaysWhenItCannotSeeTheFirstSpinner) {
  guest_kernel();
  for (const std::string lock : {"irq_a", "spin_a"}) {
    const std::string script = formatted("{0}.take delay=5000 {0}.drop", lock);
    for (const int spinners : {2, 3}) {
      // They start last, since blame would take long to load beside them.
      const Blame blame({"-p", std::to_string(::getpid())}, [&](const Process& /*blame*/) {
        std::list<Hammer> hammers;
        for (int cpu = 1; cpu <= spinners; ++cpu) hammers.emplace_back(script, cpu);
        std::this_thread::sleep_for(std::chrono::seconds{2});
      });
      EXPECT_EQ(blame.outcome.err.find("the first in line cannot be seen") != std::string::npos,
                lock == "irq_a")
          << blame;
      if (spinners == 3) {
        EXPECT_EQ(blame.lock().at("name"), "truth:" + lock) << blame;
      }
    }
  }
}

/// Nearly all but the handoff: a waiter sleeps whenever blame needs one of the two CPUs, and is slow to wake.
double least_share_of_holders(const Blame& blame) {
  const double handoff =
      blame.lock().at("handoff_ns").get<double>() / blame.lock().at("wait_ns").get<double>();
  return std::max(0.9 - handoff, 0.25);
}

TEST(GuestWithManyCpus, ProcessesThatShareALibraryExecAtOnce) {
  const Scratch scratch;
  const std::string library = scratch.write("library", "x");
  const auto exec_on = [&](int cpu) {
    return [&, cpu]() -> int {
      pin_to_cpu(cpu);
      ::prctl(PR_SET_NAME, "launcher");
      // Each mapping takes the lock. Four CPUs need many, to meet there as often as a large machine's do.
      const int file = ::open(library.c_str(), O_RDONLY);
      for (int i = 0; i < 2000; ++i) std::ignore = ::mmap(nullptr, 1, PROT_READ, MAP_PRIVATE, file, 0);
      while (true) {
        if (::fork() == 0) ::_exit(::execl("/bin/busybox", "true", nullptr));
        ::wait(nullptr);
      }
    };
  };
  Blame blame({"-a"}, [&](const Process&) {
    const Process first(exec_on(1)), second(exec_on(2)), third(exec_on(3)), fourth(exec_on(4));
    ::sleep(4);
  });
  // The allocator's and the scheduler's spinlocks are waited for about as much.
  const std::string label = formatted("inode(\"{}\")->i_data.i_mmap_rwsem", library);
  std::erase_if(blame.json.at("locks").get_ref<Json::array_t&>(),
                [&](const Json& lock) { return lock.at("label") != label; });
  ASSERT_EQ(blame.json.at("locks").size(), 1U) << blame;
  // A child gives its mappings up after it has taken the new program's name.
  EXPECT_GT(blame.share_with({{"comm", "launcher"}, {"evidence", "owner"}}) +
                blame.share_with({{"comm", "busybox"}, {"evidence", "owner"}}),
            least_share_of_holders(blame))
      << blame;
}

TEST(GuestSpinners, ThousandsOfShortSpinsHaveHoldersToo) {
  guest_kernel();
  const Hammer holder("repeat=100 rwsem_a.write delay=200 rwsem_a.end_write delay=200", 0),
      waiter("repeat=100 rwsem_a.write rwsem_a.end_write delay=300", 1);
  const Blame blame({"-t", std::to_string(waiter.tid()), "--duration", "2s"});
  text_of(blame);
  EXPECT_EQ(blame.lock().at("name"), "truth:rwsem_a");
  EXPECT_GT(blame.share_with({{"tid", holder.tid()}, {"evidence", "owner"}}), least_share_of_holders(blame))
      << blame;
}

}  // namespace
}  // namespace lockfilter::test
