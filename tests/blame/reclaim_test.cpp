// Work on memory: as a holder's cause, and as a field in filters.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/file.hpp"
#include "base/text.hpp"
#include "tests/blame/scene.hpp"
#include "tests/record/recording.hpp"
#include "tests/support/disk.hpp"

namespace lockfilter::test {
namespace {

void map_and_unmap(std::size_t size, int flags) {
  ::munmap(::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0), size);
}

/// A process whose one thread keeps filling more memory than its cgroup allows, while another maps a page.
class GuestReclaim : public testing::Test {
 protected:
  void SetUp() override {
    load_module("brd", "rd_nr=1 rd_size=65536");
    must_run({"sh", "-ec", R"(mkswap /dev/ram0; swapon /dev/ram0
                              echo +memory >/sys/fs/cgroup/cgroup.subtree_control
                              mkdir -p /sys/fs/cgroup/full/app; echo 8M >/sys/fs/cgroup/full/memory.max)"});
    app.emplace([]() -> int {
      write_setting("/sys/fs/cgroup/full/app/cgroup.procs", "0");
      std::thread([] {
        ::pthread_setname_np(::pthread_self(), "filler");
        for (;; ::usleep(5000)) map_and_unmap(16 << 20, MAP_POPULATE);
      }).detach();
      return looping("app", [] {
        map_and_unmap(4096, 0);
        ::usleep(1000);
      })();
    });
    await_waits(app->pid(), 2);
  }

  void TearDown() override {
    app.reset();
    run({"sh", "-c", "swapoff /dev/ram0; rmdir /sys/fs/cgroup/full/app /sys/fs/cgroup/full"});
  }

  std::optional<Process> app;
};

TEST_F(GuestReclaim, AThreadReclaimsInAFullCgroupUnderMmapLock) {
  const Blame blame({"-p", std::to_string(app->pid()), "--duration", "3s"});
  EXPECT_EQ(blame.lock().at("name"), formatted("mmap_lock@{}", app->pid())) << blame;
  EXPECT_EQ(blame.lock().at("class"), "mm_struct::mmap_lock");
  const double reclaiming = blame.share_with(
      {{"comm", "filler"}, {"operation", "mmap"}, {"cause", "cgroup-reclaim"}, {"cause_object", "/full"}});
  EXPECT_GT(reclaiming, 0.3) << blame;
  for (const Json& holder : blame.lock().at("holders")) {
    if (passes_through(holder, "shrink_node") && holder.at("state") == "running") {
      EXPECT_EQ(holder.at("cause"), "cgroup-reclaim") << holder;
    }
  }
}

TEST_F(GuestReclaim, TheFieldKeepsTheSamplesThatReclaimForACgroup) {
  const auto record = [&](const std::string& filter) {
    return Words{filter, "-p", std::to_string(app->pid()), "-g", "-F", "300", "--duration", "1s"};
  };
  const Recording kept(record("reclaim == cgroup")), dropped(record("reclaim != cgroup"));
  EXPECT_GT(kept.samples(in("shrink_node")), 20U) << kept;
  EXPECT_EQ(kept.samples(std::not_fn(in("try_to_free_mem_cgroup_pages"))), 0U) << kept;
  EXPECT_GT(dropped.samples(in("handle_mm_fault")), 0U) << dropped;
  EXPECT_EQ(dropped.samples(in("shrink_node")), 0U) << dropped;
}

TEST_F(GuestReclaim, StockPerfSeesOnlyWhoBlocksOthersWhileReclaiming) {
  // An inode's writer records itself, which mmap_lock's reader does not. Its pages are reclaimed by swapping
  // too.
  const Scratch scratch;
  const Fd file{::open(scratch.path("log").c_str(), O_CREAT | O_WRONLY | O_CLOEXEC, 0600)};
  const std::string bulk(1 << 20, 'x');
  const Process writer([&]() -> int {
    write_setting("/sys/fs/cgroup/full/app/cgroup.procs", "0");
    return looping("writer", [&, at = 0]() mutable {
      std::ignore = ::pwrite(file.get(), bulk.data(), bulk.size(), (at++ % 12) << 20);
    })();
  });
  const Process victim(looping("victim", [&] { ::fchmod(file.get(), 0600); }));
  await_waits(victim.pid(), 2);

  const std::string path = scratch.path("perf.data");
  const Outcome outcome = run_lockfilter({"run", "lock_blocking(any) && reclaim == cgroup", "--", "perf",
                                          "record", "-N", "--no-bpf-event", "--synth=task", "-e", "cpu-clock",
                                          "-F", "300", "-a", "-g", "-o", path, "--", "sleep", "2"});
  ASSERT_EQ(outcome.status, 0) << outcome;
  const report::Profile profile = report::read_profile(open_for_reading(path).get(), path);
  std::uint64_t of_writer = 0;
  for (const report::Row& row : profile.metrics.at(0).rows) {
    EXPECT_TRUE(calls(row, "try_to_free_mem_cgroup_pages")) << row.comm;
    // The filler reclaims as much, but as a reader, unless it is inside a lock of reclaim's own.
    EXPECT_TRUE(row.pid == writer.pid()
                    ? calls(row, "shmem_file_write_iter") || calls(row, "generic_file_write_iter")
                    : calls(row, "shrink_node"))
        << row.comm;
    of_writer += row.pid == writer.pid() ? row.samples : 0;
  }
  EXPECT_GT(of_writer, 0.9 * profile.samples);
  EXPECT_GT(of_writer, 10U);
}

TEST(GuestGlobalReclaim, IsThatOfKswapd) {
  const Disk disk("ext4");
  const std::string script = R"(
    cd /proc/sys/vm
    least=$(cat min_free_kbytes) scale=$(cat watermark_scale_factor)
    truncate -s 64M $0 && cat $0 >/dev/null
    echo 3000 >watermark_scale_factor
    echo $(($(awk '/MemFree/ { print $2 }' /proc/meminfo) * 3 / 4)) >min_free_kbytes
    cat $0 >/dev/null
    echo $least >min_free_kbytes; echo $scale >watermark_scale_factor)";
  const Recording kept(
      {"reclaim == global", "-a", "-g", "-F", "500", "--", "sh", "-c", script, disk.path("holes")});
  EXPECT_GT(
      kept.samples([](const report::Row& row) { return row.comm == "kswapd0" && row.operation == "kswapd"; }),
      0U)
      << kept;
  EXPECT_EQ(kept.samples([](const report::Row& row) {
    return !calls(row, "balance_pgdat") && !calls(row, "try_to_free_pages");
  }),
            0U)
      << kept;
}

}  // namespace
}  // namespace lockfilter::test
