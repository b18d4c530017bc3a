// Stalls in the kernel that are easy to misread.
#include <fcntl.h>
#include <linux/fs.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/socket.h>

#include "examples/pin_to_cpu.hpp"
#include "stalls/incidents/files.hpp"
#include "tests/answers/stage.hpp"
#include "tests/support/disk.hpp"

namespace lockfilter::test {
namespace {

TEST(NativeCauses, AUnixSocketHasALocalPeer) {
  const auto [ours, theirs] = open_socket_pair();
  const Caller client("client", [socket = ours.get()] {
    char answer = 0;
    return ::read(socket, &answer, 1);
  });
  EXPECT_EQ(
      Blame({"-p", std::to_string(client.pid()), "--duration", "100ms"}).json.at("sleeps").at(0).at("cause"),
      "peer");
}

TEST(GuestCauses, WhoCompletesXfsReadsOfMetadataHeldNoBuffer) {
  const Disk disk("xfs");
  must_run({"sh", "-ec",
            "mkdir $0/many; cd $0/many; seq 600 | xargs touch; cd /; umount $0; mount /dev/$1 $0",
            disk.path(), disk.device()});
  disk.set_delay(150);
  const Blame blame({"--", "sh", "-c", "exec ls -l $0 >/dev/null", disk.path("many")});
  ASSERT_EQ(blame.lock().at("class"), "xfs_buf::b_sema") << blame;
  EXPECT_EQ(blame.lock().at("holders"), Json::array()) << blame;
  const Json& chain = blame.json.at("chains").at(0);
  EXPECT_EQ(chain.at("cause"), "disk") << chain;
  EXPECT_EQ(chain.at("cause_object"), disk.device());
  EXPECT_EQ(blame.json.at("sleeps").at(0).at("cause"), "disk") << blame.json.at("sleeps");
}

// It holds its source's lock as a reader, so nothing names it while it runs.
TEST(GuestCauses, AReflinkIsBusyOnItsCpu) {
  const Scratch scratch;
  const Disk disk("xfs");
  const Fd source{::open(disk.path("source").c_str(), O_RDWR | O_CREAT, 0600)},
      copy{::creat(disk.path("copy").c_str(), 0600)};
  // Each clone doubles the number of extents, with a hole after each, until to clone them all is a stall.
  ASSERT_EQ(::pwrite(source.get(), "x", 1, 0), 1);
  std::chrono::nanoseconds latest{};
  for (std::uint64_t size = 8192; size < 8192 << 12 || latest < std::chrono::milliseconds{400}; size *= 2) {
    ASSERT_EQ(::ftruncate(source.get(), static_cast<off_t>(size)), 0);
    const file_clone_range all{source.get(), 0, size, size};
    const auto start = std::chrono::steady_clock::now();
    ASSERT_EQ(::ioctl(source.get(), FICLONERANGE, &all), 0);
    latest = std::chrono::steady_clock::now() - start;
  }
  const Watch watch(scratch.path("dir"), {"-p", std::to_string(::getpid())});
  must_run({"taskset", "-ap", "2", std::to_string(children_of(watch.pid()).at(0))});
  const Process cloner(looping("cloner", [&] {
    pin_to_cpu(0);
    // XFS skips the extents that are already shared.
    std::ignore = ::ftruncate(copy.get(), 0);
    ::ioctl(copy.get(), FICLONE, source.get());
  }));
  const Process victim(looping("victim", [&] {
    ::usleep(20'000);
    ::fallocate(source.get(), 0, 0, 1);
  }));
  const Json incident =
      await_incident(scratch.path("dir"), {{"/root/comm", "cloner"}, {"/chains/0/links/0/comm", "victim"}});
  EXPECT_EQ(incident.at("cause"), "cpu") << incident;
  EXPECT_THAT(incident.at("summary").get<std::string>(),
              testing::ContainsRegex("cloner (probably )?reflinks .*source, and is busy on a CPU"));
}

// There is no rpc.mountd here, so this fills the caches that the kernel would ask it about.
TEST(GuestCauses, ALockThatAnNfsServerKeepsIsAWaitWithNoKnownHolder) {
  const Scratch scratch, client;
  for (const char* module : {"nfsd", "nfsv4"}) load_module(module);
  must_run({"sh", "-ec",
            R"(mount -t tmpfs export $0; touch $0/lock; mount -t nfsd nfsd /proc/fs/nfsd; cd /proc/fs/nfsd
                            echo 10 >nfsv4leasetime; echo 10 >nfsv4gracetime
                            echo -3 +4 >versions; echo tcp 2049 >portlist; echo 2 >threads;
                            cd /proc/net/rpc; never=2147483647
                            echo nfsd 127.0.0.1 $never local >auth.unix.ip/channel
                            echo local $0 $never $((0x2402)) 65534 65534 0 >nfsd.export/channel
                            printf '%s\n' "local 1 \\x00000000 $never $0" >nfsd.fh/channel)",
            scratch.path()});
  const AtEnd stop{[&] {
    run({"sh", "-c", "umount $1; echo 0 >/proc/fs/nfsd/threads; umount /proc/fs/nfsd; umount $0",
         scratch.path(), client.path()});
  }};
  ASSERT_EQ(::mount("127.0.0.1:/", client.path().c_str(), "nfs4", 0,
                    "vers=4.1,addr=127.0.0.1,clientaddr=127.0.0.1"),
            0)
      << errno;
  EXPECT_TRUE(stalls::incidents::is_on_shared_file_system(try_open(client.path())));
  const auto locking = [](const std::string& path) {
    return [path] { return ::lockf(::open(path.c_str(), O_RDWR), F_LOCK, 0) + ::pause(); };
  };
  const Caller holder("holder", locking(scratch.path("lock")));
  const Process victim(locking(client.path("lock")));
  ASSERT_TRUE(eventually([&] {
    return read_file(formatted("/proc/{}/stack", victim.pid())).find("wait_woken") != std::string::npos;
  }));

  const Json chain = Why({"-p", std::to_string(victim.pid())}).of(victim.pid());
  EXPECT_EQ(waits_for(chain).at("object"), client.path("lock")) << chain;
  EXPECT_EQ(chain.at("links").size(), 1U);
  const Blame blame({"-p", std::to_string(victim.pid()), "--duration", "300ms"});
  EXPECT_EQ(blame.lock().at("kind"), "flock");
  EXPECT_EQ(blame.unknown_share(), 1) << blame;
}

}  // namespace
}  // namespace lockfilter::test
