// A writer that spins for an rwsem, which no tracepoint reports.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <atomic>

#include "examples/pin_to_cpu.hpp"
#include "tests/blame/scene.hpp"
#include "tests/record/recording.hpp"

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

}  // namespace
}  // namespace lockfilter::test
