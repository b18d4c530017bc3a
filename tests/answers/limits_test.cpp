// A cause names the cgroup that sets the limit, and the limit.
#include <fcntl.h>
#include <sys/mman.h>

#include <mutex>
#include <thread>

#include "examples/pin_to_cpu.hpp"
#include "tests/answers/stage.hpp"
#include "tests/support/disk.hpp"

namespace lockfilter::test {
namespace {

/// /pod has the limit, and its tasks are in /pod/ctr.
class GuestLimits : public testing::Test {
 protected:
  void SetUp() override {
    must_run({"sh", "-ec", R"(cd /sys/fs/cgroup; mkdir -p pod/ctr
                              for each in . pod; do echo +cpu +io +memory >$each/cgroup.subtree_control; done)"});
  }
  void TearDown() override { run({"rmdir", "/sys/fs/cgroup/pod/ctr", "/sys/fs/cgroup/pod"}); }

  static void enter() { write_setting("/sys/fs/cgroup/pod/ctr/cgroup.procs", "0"); }

  /// A process whose main thread waits for a mutex, under which its thread "holder" does that.
  static std::function<int()> waiting_behind(const std::function<void()>& work) {
    return [work] {
      static std::mutex mutex;
      static std::atomic<bool> is_held;
      std::thread([&] {
        ::prctl(PR_SET_NAME, "holder");
        mutex.lock();
        is_held = true;
        work();
      }).detach();
      while (!is_held) ::usleep(1000);
      mutex.lock();
      return 0;
    };
  }

  static void compute() {
    pin_to_cpu(0);
    for (volatile bool goes_on = true; goes_on;) continue;
  }

  static void expect_limit(const Json& chain, const std::string& cause, const std::string& file,
                           const std::string& value, const std::string& cgroup = "/pod") {
    EXPECT_EQ(chain.at("cause"), cause) << chain;
    EXPECT_EQ(chain.at("cause_object"), cgroup);
    EXPECT_EQ(chain.at("limit_file"), file);
    EXPECT_EQ(chain.at("limit"), value);
  }
};

TEST_F(GuestLimits, CpuMaxIsSetAboveTheHolder) {
  const Caller app("app", waiting_behind([] { enter(), compute(); }));
  write_setting("/sys/fs/cgroup/pod/ctr/cpu.max", "90000 100000");
  write_setting("/sys/fs/cgroup/pod/cpu.max", "20000 100000");
  for (const Json& chain : chains_of(app)) expect_limit(chain, "cpu-quota", "cpu.max", "20000 100000");
  EXPECT_THAT(text_from({"why"}),
              testing::EndsWith(", and is throttled by cpu.max (20000 100000) of the cgroup /pod\n"
                                "try: raise cpu.max of /pod, or limit it with cpu.weight instead\n"));
}

TEST_F(GuestLimits, AHolderWhoseCpuWeTakeToLookIsStillBusyOnIt) {
  const Caller app("app", waiting_behind(compute));
  const Json why = parse_json(must_run({"taskset", "1", lockfilter_path, "why", "--format", "json"}));
  EXPECT_EQ(why.at("chains").at(0).at("cause"), "cpu") << why;
}

TEST_F(GuestLimits, IoMaxDelaysACopyUpWhileTheDiskIsIdle) {
  const Disk disk("ext4");
  const Scratch merged;
  load_module("overlay");
  must_run({"sh", "-ec",
            R"(cd $0; mkdir lower upper work; dd if=/dev/zero of=lower/big bs=1M count=4 conv=fsync
                            dd if=lower/big iflag=nocache count=0; dd if=/dev/zero of=other bs=64k count=1 conv=fsync
                            mount -t overlay overlay -o lowerdir=lower,upperdir=upper,workdir=work $1)",
            disk.path(), merged.path()});
  const AtEnd unmount{[&] { run({"umount", merged.path()}); }};
  const std::string device(trim(read_file(formatted("/sys/block/{}/dev", disk.device()))));
  write_setting("/sys/fs/cgroup/pod/io.max", device + " rbps=200");
  Callers callers([&] { write_setting("/sys/fs/cgroup/pod/io.max", device + " rbps=max"); });
  const auto append = [&] { return ::open(merged.path("big").c_str(), O_WRONLY | O_APPEND); };
  callers.add("copier", [&] { return enter(), append(); });
  const Caller& victim = callers.add("victim", append);
  // It is under no limit itself, and waits for a folio that the copier has begun to read.
  const Caller& reader = callers.add("reader", [&] {
    char byte = 0;
    return ::read(::open(disk.path("lower/big").c_str(), O_RDONLY), &byte, 1);
  });

  const Why why;
  for (const Json& chain : chains_of(victim, why)) {
    EXPECT_THAT(names_in(chain), testing::ElementsAre("victim", "copier"));
    expect_limit(chain, "io-limit", "io.max", "rbps=200");
  }
  expect_limit(Why({"-p", std::to_string(reader.pid())}).of(reader.pid()), "io-limit", "io.max", "rbps=200");
}

TEST_F(GuestLimits, IoMaxDelaysEachOfAHoldersShortWrites) {
  const Disk disk("ext4");
  const std::string device(trim(read_file(formatted("/sys/block/{}/dev", disk.device()))));
  must_run({"dd", "if=/dev/zero", "of=" + disk.path("log"), "bs=4k", "count=1", "conv=fsync"});
  write_setting("/sys/fs/cgroup/pod/io.max", device + " wiops=10");
  const Caller app("app", waiting_behind([&] {
                     enter();
                     alignas(4096) static std::array<char, 4096> block{};
                     for (const int log = ::open(disk.path("log").c_str(), O_WRONLY | O_DIRECT);;)
                       std::ignore = ::pwrite(log, block.data(), block.size(), 0);
                   }));
  const Blame blame({"-p", std::to_string(app.pid()), "--duration", "1s"});
  expect_limit(blame.json.at("chains").at(0), "io-limit", "io.max", "wiops=10");
  EXPECT_EQ(blame.json.at("sleeps").at(0).at("cause"), "io-limit") << blame.json.at("sleeps");
}

TEST_F(GuestLimits, IoCostGivesAHolderItsCgroupsShareOfTheDisk) {
  load_module("null_blk");  // io.cost needs a disk that queues requests, which a mapped device does not.
  const std::string device(trim(read_file("/sys/block/nullb0/dev")));
  write_setting("/sys/fs/cgroup/io.cost.model", device + " ctrl=user model=linear rrandiops=2 rseqiops=2");
  write_setting("/sys/fs/cgroup/io.cost.qos", device + " enable=1 ctrl=user min=100 max=100");
  write_setting("/sys/fs/cgroup/pod/ctr/io.weight", "default 30");
  const Caller app("app", waiting_behind([] {
                     enter();
                     alignas(4096) static std::array<char, 4096> block{};
                     for (const int disk = ::open("/dev/nullb0", O_RDONLY | O_DIRECT);;)
                       std::ignore = ::pread(disk, block.data(), block.size(), 0);
                   }));
  for (const Json& chain : chains_of(app))
    expect_limit(chain, "io-limit", "io.cost", "weight=30", "/pod/ctr");
}

// No kernel of Debian's has io.latency. The disk must be slow: null_blk.irqmode=2 and its completion_nsec.
TEST_F(GuestLimits, IoLatencyHoldsAHolderBackForASiblingThatMissesItsTarget) {
  const auto read_for_ever = [] {
    alignas(4096) std::array<char, 4096> block{};
    for (const int disk = ::open("/dev/nullb0", O_RDONLY | O_DIRECT);;)
      std::ignore = ::pread(disk, block.data(), block.size(), 0);
    return 0;
  };
  must_run({"mkdir", "/sys/fs/cgroup/db"});
  const AtEnd remove{[] { run({"rmdir", "/sys/fs/cgroup/db"}); }};
  const std::string device(trim(read_file("/sys/block/nullb0/dev")));
  write_setting("/sys/fs/cgroup/io.cost.qos", device + " enable=0");
  write_setting("/sys/fs/cgroup/db/io.latency", device + " target=500");
  const Process db([&] { return write_setting("/sys/fs/cgroup/db/cgroup.procs", "0"), read_for_ever(); });
  const Caller app("app", waiting_behind([&] {
                     enter();
                     for (int i = 0; i < 15; ++i) std::thread(read_for_ever).detach();
                     read_for_ever();
                   }));
  // The kernel halves the siblings' queue step by step, until they have one request in flight.
  const std::string count = "cat /proc/$0/task/*/stack | grep -c blkcg_iolatency_throttle";
  ASSERT_TRUE(eventually([&] { return run({"sh", "-c", count, std::to_string(app.pid())}).out == "15\n"; }));
  expect_limit(Blame({"-p", std::to_string(app.pid()), "--duration", "2s"}).json.at("chains").at(0),
               "io-limit", "io.latency", "target=500", "/db");
}

TEST_F(GuestLimits, MemoryHighMakesTheHolderSleep) {
  write_setting("/sys/fs/cgroup/pod/memory.high", "4M");
  Callers callers([] { write_setting("/sys/fs/cgroup/pod/memory.high", "max"); });
  const Caller& app = callers.add(
      "app", waiting_behind([] {
        enter();
        constexpr std::size_t size = 64 << 20;
        std::fill_n(static_cast<char*>(::mmap(nullptr, size, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)),
                    size, 1);
        ::pause();
      }));
  expect_limit(Blame({"-p", std::to_string(app.pid()), "--duration", "1s"}).json.at("chains").at(0),
               "cgroup-reclaim", "memory.high", "4194304");
}

}  // namespace
}  // namespace lockfilter::test
