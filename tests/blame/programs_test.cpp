// Stalls that real programs cause. One run of blame, with no --lock, must give the right answer first.
#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <csignal>
#include <list>

#include "base/file.hpp"
#include "base/text.hpp"
#include "tests/blame/scene.hpp"
#include "tests/record/recording.hpp"
#include "tests/support/disk.hpp"
#include "tests/support/servers.hpp"

namespace lockfilter::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

/// It is printed too, for whoever reads the log.
std::string text_of_blame(Words arguments) {
  arguments.insert(arguments.begin(), "blame");
  const Outcome outcome = run_lockfilter(arguments);
  EXPECT_EQ(outcome.status, 0) << outcome;
  std::cout << outcome.err << outcome.out;
  return outcome.out;
}

TEST(GuestProgram, FioWritesDirectlyToAFileThatALoggerAppendsTo) {
  const Disk disk("ext4");
  const std::string path = disk.path("data");
  must_run({"dd", "if=/dev/zero", "of=" + path, "bs=1M", "count=4", "conv=fsync"});
  disk.set_delay(40);
  const Process fio(Words{"fio", "--name=writers", "--filename=" + path, "--size=4m", "--rw=randwrite",
                          "--bs=4k", "--direct=1", "--thread", "--numjobs=4", "--time_based", "--runtime=600",
                          "--invalidate=0"});
  const Fd log{::open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC)};
  const Process logger(looping("logger", [&] {
    std::ignore = ::write(log.get(), "line\n", 5);
    ::usleep(10'000);
  }));
  await_waits(logger.pid(), 10);

  const Blame blame({"-p", std::to_string(logger.pid()), "--duration", "2s"});
  EXPECT_EQ(blame.lock().at("label"), formatted("inode(\"{}\")->i_rwsem", path)) << blame;
  EXPECT_GT(
      blame.share_with(
          {{"comm", "fio"}, {"operation", "pwrite64"}, {"cause", "disk"}, {"cause_object", disk.device()}}),
      0.75)
      << blame;
  // The last of the readers to let go is named, and the disk's fixed delay can make that the same one each
  // time.
  EXPECT_THAT(text_of_blame({"-p", std::to_string(logger.pid()), "--duration", "2s"}),
              ContainsRegex("to write in write\n +[0-9]+%  fio.[0-9]+.( \\([2-4] threads\\))?(  .the last of "
                            "[2-4] readers.)?  pwrite64\n +[0-9]+%  disk dm-"));

  // Both look up the file's blocks with the lock, but fio's threads only as readers.
  const Recording recording({formatted("lock_held(inode(\"{}\")->i_rwsem):W", path), "-a", "-g", "-e",
                             "ext4:ext4_es_lookup_extent_enter,ext4:ext4_da_write_begin", "--duration",
                             "1s"});
  EXPECT_GT(recording.summary.at("seen"), recording.profile.samples);
  EXPECT_GT(recording.profile.samples, 0U);
  for (const report::Metric& metric : recording.profile.metrics) {
    for (const report::Row& row : metric.rows)
      EXPECT_TRUE(row.comm == "logger" && calls(row, "ext4_buffered_write_iter")) << recording;
  }
}

TEST(GuestProgram, SixProcessesCreateAndUnlinkInOneXfsFolder) {
  const Disk disk("xfs", 2, "dirsync");
  const std::string folder = disk.path("spool");
  ::mkdir(folder.c_str(), 0700);
  std::list<Process> spoolers;
  for (int i = 0; i < 6; ++i) {
    spoolers.emplace_back(looping("spooler", [path = formatted("{}/{}", folder, i)] {
      ::close(::openat(AT_FDCWD, path.c_str(), O_CREAT | O_WRONLY, 0600));
      ::unlinkat(AT_FDCWD, path.c_str(), 0);
    }));
  }
  await_waits(spoolers.back().pid(), 3);

  const Blame blame({"-a", "--duration", "2s"});
  EXPECT_EQ(blame.lock().at("label"), formatted("inode(\"{}\")->i_rwsem", folder)) << blame;
  const double creating = blame.share_with({{"operation", "openat"}}),
               unlinking = blame.share_with({{"operation", "unlinkat"}});
  EXPECT_GT(std::min(creating, unlinking), 0.2) << blame;
  EXPECT_GT(creating + unlinking, 0.8) << blame;
  EXPECT_TRUE(blame.json.at("time").is_null());
  const std::string text = text_of_blame({"-a", "--duration", "2s"});
  EXPECT_THAT(text, testing::AllOf(HasSubstr("%  spooler (6 processes)\n"), HasSubstr("%  openat\n"),
                                   HasSubstr("%  unlinkat\n")));
}

void request_a_page(std::uint16_t port) {
  const Fd connection{::socket(AF_INET, SOCK_STREAM, 0)};
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  std::string text = "GET / HTTP/1.0\r\n\r\n";
  if (::connect(connection.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0)
    ::usleep(100'000);
  ::send(connection.get(), text.data(), text.size(), MSG_NOSIGNAL);
  while (::read(connection.get(), text.data(), text.size()) > 0) continue;
}

TEST(GuestProgram, NginxWorkersShareAnAccessLog) {
  const Disk disk("ext4", 5, "sync");
  const Scratch scratch;
  const std::string log = disk.path("access.log");
  Process nginx(nginx_command(scratch, 8124, log));
  ASSERT_TRUE(eventually([&] { return children_of(nginx.pid()).size() == 4 || nginx.has_ended(); }));
  std::list<Process> clients;
  for (int i = 0; i < 6; ++i) clients.emplace_back(looping("client", [] { request_a_page(8124); }));
  const std::string master = std::to_string(nginx.pid());

  EXPECT_THAT(text_of_blame({"-p", master, "--duration", "500ms"}),
              testing::AllOf(HasSubstr("100% in other sleeps"),
                             testing::EndsWith("next: lockfilter blame --tree -p " + master + "\n")))
      << nginx.err();
  const Blame blame({"--tree", "-p", master, "--duration", "2s"});
  EXPECT_EQ(blame.lock().at("class"), "file::f_pos_lock") << blame;
  EXPECT_EQ(blame.lock().at("object"), log);
  EXPECT_GT(blame.share_with({{"comm", "nginx"}, {"operation", "write"}}), 0.8) << blame;
  clients.clear();
  nginx.signal(SIGTERM);
  nginx.wait();
}

TEST(GuestProgram, CrunStartsContainersWhileAVictimUsesRtnl) {
  const Scratch bundle;
  must_run({"sh", "-c", "mkdir -p $0/rootfs/dev && cp /bin/busybox $0/rootfs/true", bundle.path()});
  bundle.write("config.json", R"({"ociVersion": "1.0.0", "root": {"path": "rootfs"},
      "process": {"args": ["/true"], "cwd": "/", "user": {"uid": 0, "gid": 0}},
      "mounts": [{"destination": "/proc", "type": "proc", "source": "proc"}],
      "linux": {"namespaces": [{"type": "network"}, {"type": "mount"}, {"type": "pid"}]}})");
  const Stall stall({"rtnl"});
  // On an idle guest, expedited grace periods are so short that the samples can miss them all.
  const std::string usual = must_run({"sh", "-c", "cat $0; echo 1 >$0", "/sys/kernel/rcu_normal"});
  const auto start_containers = [&](const Process&) {
    must_run({"sh", "-c",
              "for i in $(seq 12); do crun --root $0/state run --no-pivot -b $0 box$i || exit; done",
              bundle.path()});
  };

  Process text(Words{lockfilter_path, "blame", "-p", stall.victim()});
  await_watching(text);
  const Blame blame({"-p", stall.victim()}, start_containers);
  text.signal(SIGINT);
  const std::string printed = text.wait().out;
  std::cout << printed;
  write_setting("/sys/kernel/rcu_normal", usual);

  EXPECT_EQ(blame.lock().at("name"), "rtnl_mutex") << blame;
  EXPECT_GT(blame.share_with({{"operation", "cleanup_net"}}), 0.3) << blame;
  EXPECT_THAT(printed, ContainsRegex("%  kworker[^\n]*( cleanup_net|\n +[0-9]+%  cleanup_net)[ \n]"));
  const std::size_t first = printed.find("%  crun");
  EXPECT_TRUE(first == std::string::npos || printed.find("%  crun", first + 1) == std::string::npos);
}

TEST(GuestProgram, FsyncWaitsForTheJournal) {
  const Disk disk("ext4");
  const Fd file{::open(disk.path("state").c_str(), O_CREAT | O_WRONLY | O_CLOEXEC, 0600)};
  ::fsync(file.get());
  disk.set_delay(400);
  const Process syncer(looping("syncer", [&] {
    ::futimens(file.get(), nullptr);
    ::fsync(file.get());
  }));
  await_waits(syncer.pid(), 1);

  const Blame blame({"-p", std::to_string(syncer.pid()), "--duration", "2s"});
  const Json& sleep = blame.json.at("sleeps").at(0);
  EXPECT_EQ(sleep.at("cause"), "journal") << blame.json;
  EXPECT_EQ(sleep.at("cause_object"), disk.device());
  EXPECT_EQ(sleep.at("operation"), "fsync");
  double for_journal = 0;  // The sleep that has yet to end is a row of its own.
  for (const Json& each : blame.json.at("sleeps"))
    for_journal += each.at("cause") == "journal" ? each.at("ns").get<double>() : 0;
  EXPECT_GT(for_journal, 0.95 * blame.json.at("duration_ns").get<double>()) << blame.json;
  const std::string text = text_of_blame({"-p", std::to_string(syncer.pid()), "--duration", "2s"});
  EXPECT_THAT(text,
              ContainsRegex("(9.|100)% in other sleeps\n\n[^\n]*waited [^\n]* for the journal of dm-[0-9]+, "
                            "in [^\n]*\n +[0-9]+%  jbd2/dm-"));
  EXPECT_THAT(text, ContainsRegex("cause: jbd2/dm-[-0-9]+ commits the journal of dm-[0-9]+, and waits for"));
  EXPECT_THAT(text, testing::Not(HasSubstr("next:")));
}

}  // namespace
}  // namespace lockfilter::test
