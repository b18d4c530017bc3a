// Stalls that stay. Both why and one run of blame must lead to the root.
#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>

#include <csignal>

#include "examples/pin_to_cpu.hpp"
#include "tests/held/truth.hpp"
#include "tests/support/disk.hpp"
#include "tests/support/hanging_fuse.hpp"
#include "tests/why/why.hpp"

namespace lockfilter::test {
namespace {

using testing::ContainsRegex;
using testing::ElementsAre;

/// Both end with their cause. The text is the same on every kernel, so the oldest stands for all.
void expect_cause_in_text(const std::string& pattern) {
  if (std::string_view(std::getenv("GUEST_NAME")) != "6.1") return;
  for (const Words& command : {Words{"why"}, Words{"blame", "-a", "--duration", "500ms"}})
    EXPECT_THAT(text_from(command), ContainsRegex("\ncause: " + pattern + "\n(try: [^\n]*\n)?$"));
}

TEST(GuestStalls, ARenameWaitsForARenameForALinkForAThrottledFallocate) {
  // Since 6.18 (e1fad12dcb66) a task is not throttled in the kernel, so there it is kept off its CPU by
  // another.
  const bool throttles = !std::string_view(std::getenv("GUEST_NAME")).starts_with("7.");
  const Scratch scratch;
  const Stall stall({throttles ? "throttled-renames" : "renames", scratch.path()});
  const pid_t backup = std::ranges::min(children_of(stall.pid()));
  const Process hog([throttles] {
    pin_to_cpu(1);
    for (;;) throttles ? ::pause() : 0;
    return 0;
  });
  if (!throttles) must_run({"sh", "-c", "taskset -p 2 $0 && chrt --idle -p 0 $0", std::to_string(backup)});
  const AtEnd lift_limit{[&] {
    run({"sh", "-c", "chrt --other -p 0 $0; echo max >/sys/fs/cgroup/mon/cpu.max", std::to_string(backup)});
  }};
  std::uint64_t switches = 0;
  ASSERT_TRUE(eventually([&] {
    ::usleep(500'000);
    return std::exchange(switches, switches_of(stall.pid())) == switches;
  }));

  for (const Json& chain : chains_of(stall)) {
    ASSERT_THAT(names_in(chain), ElementsAre("frontend", "mover", "linker", "backup")) << chain;
    EXPECT_EQ(chain.at("cause"), throttles ? "cpu-quota" : "no-cpu") << chain;
    EXPECT_EQ(waits_for(chain, 0).at("class"), "super_block::s_vfs_rename_mutex");
    EXPECT_EQ(waits_for(chain, 1).at("object"), scratch.path("spool"));
    EXPECT_THAT(waits_for(chain, 2).at("object").get<std::string>(), testing::EndsWith("/image"));
  }
  expect_cause_in_text(
      formatted("backup [^\n]*/image, and {}",
                throttles ? "is throttled by cpu.max .[0-9 ]+. of the cgroup /mon" : "waits for a CPU"));
}

TEST(GuestStalls, AFileSystemWasFrozenBeforeWeStarted) {
  const Disk disk("ext4");
  const Fd log{::creat(disk.path("log").c_str(), 0600)};
  must_run({"fsfreeze", "--freeze", disk.path()});
  Callers callers([&] { run({"fsfreeze", "--unfreeze", disk.path()}); });
  const Caller& writer = callers.add("writer", [&] { return ::write(log.get(), "x", 1); });
  callers.add("maker", [&] { return ::mkdir(disk.path("new").c_str(), 0700); });

  const Why why;
  for (const Json& chain : chains_of(writer, why)) {
    EXPECT_THAT(names_in(chain), ElementsAre("writer"));
    EXPECT_EQ(chain.at("cause"), "frozen") << chain;
    EXPECT_EQ(chain.at("cause_object"), disk.path());
  }
  EXPECT_EQ(why.of(writer.pid()).at("victims"), 2);
  expect_cause_in_text(formatted("the file system at {} is frozen", disk.path()));
}

TEST(GuestStalls, ADeviceIsSuspended) {
  const Disk disk("ext4");
  must_run({"sh", "-c",
            R"(cd $0; for file in cached direct old; do head -c 65536 /dev/zero >$file; done; touch state log
                           cd /; umount $0; mount -o no_prefetch_block_bitmaps /dev/$1 $0)",
            disk.path(), disk.device()});
  const auto open = [&](const char* name, int flags) { return Fd{::open(disk.path(name).c_str(), flags)}; };
  const Fd cached = open("cached", O_RDONLY), direct = open("direct", O_RDONLY | O_DIRECT),
           old = open("old", O_WRONLY), state = open("state", O_WRONLY), log = open("log", O_WRONLY);
  const auto reading = [](const Fd& file) {
    return [&file] {
      alignas(4096) std::array<char, 4096> block{};
      return ::read(file.get(), block.data(), block.size());
    };
  };
  // The first commit writes the journal's superblock before anything else.
  ::futimens(state.get(), nullptr);
  ::fsync(state.get());
  ::futimens(state.get(), nullptr);
  disk.suspend();
  Callers callers([&] { disk.resume(); });
  const Caller& folio = callers.add("folio", reading(cached));
  const Caller& request = callers.add("request", reading(direct));
  // It reads the bitmap of blocks with a handle on the journal. The commit waits for that, and new handles
  // for the commit.
  callers.add("truncater", [&] { return ::ftruncate(old.get(), 0); });
  callers.add("syncer", [&] { return ::fsync(state.get()); });
  const Caller& logger = callers.add("logger", [&] { return ::write(log.get(), "x", 1); });

  const Why why;
  for (const Json& chain : chains_of(logger, why)) {
    ASSERT_THAT(names_in(chain),
                ElementsAre(testing::AnyOf("logger", "syncer"), testing::StartsWith("jbd2/"), "truncater"))
        << chain;
    EXPECT_EQ(waits_for(chain).at("kind"), "journal");
    EXPECT_EQ(waits_for(chain, 2).at("kind"), "buffer");
    EXPECT_EQ(chain.at("cause"), "disk") << chain;
    EXPECT_EQ(chain.at("cause_object"), disk.device());
  }
  EXPECT_EQ(why.of(folio.pid()), why.of(logger.pid()));
  EXPECT_EQ(why.of(request.pid()), why.of(logger.pid()));
  EXPECT_EQ(waits_for(Why({"-p", std::to_string(folio.pid())}).of(folio.pid())).at("object"),
            disk.path("cached"));
  expect_cause_in_text(
      formatted("truncater has a handle on the journal of {}, and waits for the disk {}, which is suspended",
                disk.device(), disk.device()));
}

TEST(GuestStalls, AFuseServerIsStopped) {
  const HangingFuse fuse("/bin/true");
  const std::string path = fuse.mount() + "/slow";
  fuse.server().signal(SIGSTOP);
  ASSERT_TRUE(eventually(
      [&] { return status_value(formatted("/proc/{}", fuse.server().pid()), "State")->starts_with('T'); }));
  const auto looking_up = [&] { return ::access(path.c_str(), F_OK); };
  Callers callers([&] { fuse.server().signal(SIGCONT); });
  const Caller& lookup = callers.add("lookup", looking_up);
  const Caller& stat = callers.add("stat", looking_up);
  const Caller& mkdir = callers.add("mkdir", [&] { return ::mkdir((fuse.mount() + "/new").c_str(), 0700); });

  const Why why;
  EXPECT_EQ(why.of(stat.pid()).at("victims"), 3);
  for (const Caller* victim : {&stat, &mkdir}) {
    for (const Json& chain : chains_of(*victim, why)) {
      const Json& links = chain.at("links");
      ASSERT_GE(links.size(), 3U) << chain;
      EXPECT_EQ(links.at(links.size() - 2).at("tid"), lookup.pid()) << chain;
      EXPECT_EQ(links.back().at("pid"), fuse.server().pid());
      EXPECT_EQ(links.back().at("state"), "stopped");
      EXPECT_EQ(chain.at("cause"), "fuse");
      EXPECT_EQ(chain.at("cause_object"), fuse.mount());
    }
  }
  expect_cause_in_text(formatted(
      "probably, why_test serves {}, where a lookup waits for its answer, and is stopped", fuse.mount()));
}

}  // namespace
}  // namespace lockfilter::test
