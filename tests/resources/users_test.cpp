// A wait for a CPU, a disk, dirty pages or a work item goes on to whoever uses that.
#include <fcntl.h>
#include <sys/mman.h>

#include "base/process.hpp"
#include "tests/resources/scene.hpp"
#include "tests/support/disk.hpp"

namespace lockfilter::test {
namespace {

using testing::ContainsRegex;

/// Returns that user.
Json expect_main_user(const Json& link, const std::string& cause, const Process& user,
                      const std::string& cgroup) {
  EXPECT_EQ(link.at("cause"), cause) << link;
  const Json& first = link.at("users").at(0);
  EXPECT_EQ(first.at("pid"), user.pid()) << link;
  EXPECT_EQ(first.at("cgroup"), cgroup);
  EXPECT_GE(first.at("percent"), 70) << link;
  return first;
}

const Json& root_of(const Json& chain) { return chain.at("links").back(); }

TEST(GuestUsers, AHolderIsQueuedBehindAnotherContainersLoad) {
  const Scratch scratch;
  const Container quiet('a'), noisy('b');
  write_setting("/sys/fs/cgroup" + quiet.path + "/cpu.weight", "10");
  const Ready app(quiet.running({"taskset", "1", cued_path, "busy", "60000"}));
  Watch watch(scratch.path("dir"), {"-p", app.id(), "--metrics", scratch.path("m.prom")});
  const Process hog(noisy.running({"taskset", "1", "sh", "-c", "while :; do :; done"}));
  app.signal(SIGUSR1);
  const auto has_user = [&] {
    ::usleep(200'000);
    return summaries_in(scratch.path("dir")).find("of that CPU") != std::string::npos;
  };
  ASSERT_TRUE(eventually(has_user)) << summaries_in(scratch.path("dir"));
  watch.stop();
  EXPECT_THAT(
      read_file(scratch.path("m.prom")),
      ContainsRegex(
          R"(stalled_seconds_total\{victim="[^"]*aaaa[^"]*",root="[^"]*bbbb[^"]*",cause="no-cpu"\} [0-9])"));

  const Blame blame = blame_of(app, "1s");
  expect_main_user(root_of(blame.json.at("chains").at(0)), "no-cpu", hog, noisy.path);
  EXPECT_EQ(root_of(blame.json.at("chains").at(0)).at("waits_for").at("kind"), "cpu");
  EXPECT_THAT(
      text_of(blame),
      ContainsRegex("%  used by sh.[0-9]+. \\([^\n]*bbbb.*\ncause: holder \\([^\n]*aaaa[^\n]*, and waits for "
                    "a CPU; sh[^\n]* has had [0-9]+% of that CPU\n"));
  // It takes the other CPU, so that it is no user itself.
  const Json why =
      parse_json(must_run({"taskset", "2", lockfilter_path, "why", "--format", "json", "-p", app.id()}));
  expect_main_user(root_of(why.at("chains").at(0)), "no-cpu", hog, noisy.path);
}

TEST(GuestUsers, ATargetThatOnlyWaitsForItsCpu) {
  const Container noisy('b');
  const Words loop{"taskset", "1", "sh", "-c", "while :; do :; done"};
  const Process hog(noisy.running(loop)), starved(Words{"nice", "-19"} + loop);
  EXPECT_THAT(
      text_from({"blame", "-p", std::to_string(starved.pid()), "--duration", "1s"}),
      ContainsRegex(formatted("for a CPU\n +[0-9]+%  used by sh.{}.*\ncause: [^\n]* waits for a CPU; sh.{}",
                              hog.pid(), hog.pid())));
}

TEST(GuestUsers, DdInAnotherContainerFillsTheDisksQueue) {
  const Disk disk("ext4");
  const Container noisy('b');
  must_run({"dd", "if=/dev/zero", "of=" + disk.path("table"), "bs=4k", "count=1", "conv=fsync"});
  disk.set_delay(400);
  const Process dd(noisy.running({"dd", "if=/dev/zero", "of=" + disk.path("dump"), "bs=1M", "oflag=direct"}));
  const Process reader(looping("reader", [table = ::open(disk.path("table").c_str(), O_RDONLY | O_DIRECT)] {
    alignas(4096) static std::array<char, 4096> block{};
    std::ignore = ::pread(table, block.data(), block.size(), 0);
  }));
  await_waits(dd.pid(), 3);

  const Blame blame = blame_of(reader);
  expect_main_user(blame.json.at("sleeps").at(0), "disk", dd, noisy.path);
  EXPECT_THAT(
      text_of(blame),
      ContainsRegex(
          "\ncause: reader waits for the disk dm-[0-9]+; dd[^\n]* fills [0-9]+% of the disk's queue\n"));
  disk.suspend();
  const AtEnd resume{[&] { disk.resume(); }};
  ::usleep(200'000);
  expect_main_user(root_of(Why({"-p", std::to_string(reader.pid())}).of(reader.pid())), "disk", dd,
                   noisy.path);
}

TEST(GuestUsers, DdInAnotherContainerDirtiesThePages) {
  // The journal has nothing to do meanwhile, so the only wait is for the pages.
  const Disk disk("ext4", 0, "commit=600");
  const Container noisy('b');
  must_run({"dd", "if=/dev/zero", "of=" + disk.path("app.log"), "bs=1M", "count=4", "conv=fsync"});
  const Fd log{::open(disk.path("app.log").c_str(), O_WRONLY | O_CLOEXEC)};
  std::optional<Process> dd(
      std::in_place,
      noisy.running({"sh", "-c",
                     "(head -c 30M /dev/zero; exec sleep 600) | dd status=none bs=1M of=$0 & echo $!; wait",
                     disk.path("dump")}));
  ASSERT_TRUE(eventually([&] {
    return std::filesystem::exists(disk.path("dump")) &&
           std::filesystem::file_size(disk.path("dump")) == 30 << 20;
  }));
  const pid_t writer = std::stoi(dd->out());
  disk.suspend();
  write_setting("/proc/sys/vm/dirty_bytes", "4000000");
  const Process app(
      looping("app", [&] { std::ignore = ::write(log.get(), std::string(4096, 'x').data(), 4096); }));
  const AtEnd relent{[&] {
    write_setting("/proc/sys/vm/dirty_ratio", "20");
    disk.resume();
  }};
  await_waits(app.pid(), 3);

  const std::string dirtied =
      formatted(" \\([^\n]*bbbb[^\n]*\\) has dirtied [0-9]+% of them, in {}\n", disk.path("dump"));
  EXPECT_THAT(
      text_of(blame_of(app, "1s")),
      ContainsRegex(formatted("\ncause: app waits for dirty pages [^\n]*; dd.{}.{}", writer, dirtied)));
  // Its pages outlive it.
  for (const pid_t child : children_of(dd->pid())) ::kill(child, SIGKILL);
  ASSERT_TRUE(eventually([&] { return dd->has_ended(); }));
  EXPECT_THAT(text_from({"why", "-p", std::to_string(app.pid())}), ContainsRegex("; some process" + dirtied));
}

TEST(GuestWithManyCpus, AWorkItemWaitsForACpuThatARealTimeTaskKeeps) {
  // The guest's own files come by way of a worker too, on the CPUs that get their interrupts.
  const int cpu = std::stoi(must_run(
      {"awk", R"(NR == 1 { cpus = NF } /virtio.-requests/ { for (i = 0; i < cpus; i++) used[i] += $(i + 2) }
      END { for (i = cpus - 1; i > 0 && used[i]; i--); print i })",
       "/proc/interrupts"}));
  // Otherwise other tasks get 50 ms of each second. Since 6.12 a server of the fair scheduler gives them
  // that, but 7.3 sets up none for a CPU that comes online after the boot.
  const auto leave_others = [cpu](const std::string& limit_us, const std::string& server_ns) {
    write_setting("/proc/sys/kernel/sched_rt_runtime_us", limit_us);
    const std::string server = formatted("/sys/kernel/debug/sched/fair_server/cpu{}/", cpu);
    if (try_read_file(server + "period").value_or("0\n") != "0\n")
      write_setting(server + "runtime", server_ns);
  };
  leave_others("-1", "0");
  std::optional<Process> spinner;
  Callers callers([&] {
    spinner.reset();
    leave_others("950000", "50000000");
  });
  spinner.emplace([cpu]() -> int {
    constexpr sched_param priority{1};
    ::prctl(PR_SET_NAME, "spinner");
    ::alarm(40);
    pin_to_cpu(cpu);
    ::sched_setscheduler(0, SCHED_FIFO, &priority);
    while (true) {
      // The page stays in this CPU's batch.
      *static_cast<char*>(::mmap(nullptr, 4096, PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)) = 1;
      for (const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds{200};
           std::chrono::steady_clock::now() < end;)
        continue;
    }
  });
  ::usleep(300'000);
  const auto drain = [] { return write_setting("/proc/sys/vm/compact_memory", "1"), 0; };
  callers.add("first", drain);
  const Caller& second = callers.add("second", drain);

  const std::string cause = formatted(
      "has yet to run the work item lru_add_drain_per_cpu, and waits for a CPU; spinner.{}. has had",
      spinner->pid());
  EXPECT_THAT(text_from({"why", "-p", std::to_string(second.pid())}),
              testing::AllOf(ContainsRegex(cause), ContainsRegex("holds __lru_add_drain_all::lock\n")));
  EXPECT_THAT(text_of(blame_of(second, "1s")), ContainsRegex(cause));
  EXPECT_THAT(text_from({"compile", "lock_held(__lru_add_drain_all::lock)"}), Says("mutex"));
}

}  // namespace
}  // namespace lockfilter::test
