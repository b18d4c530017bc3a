// Stalls with known culprits, for the tests, the benchmarks and the demo. The process itself is the victim,
// and the culprits are its children. It prints "ready", and goes on until it is killed.
#include <fcntl.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <pthread.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "base/file.hpp"
#include "examples/clog.hpp"
#include "examples/pin_to_cpu.hpp"

namespace {

using lockfilter::Clog;
using lockfilter::Fd;
using lockfilter::pin_to_cpu;
using Step = std::function<void()>;

const std::string cgroups = "/sys/fs/cgroup";

[[noreturn]] void repeat(const Step& step) {
  for (;;) step();
}

void spawn(
    const char* name, const Step& step, const Step& first = [] {}) {
  if (::fork() != 0) return;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::prctl(PR_SET_NAME, name);
  first();
  repeat(step);
}

[[noreturn]] void suffer(const char* name, const Step& step) {
  ::prctl(PR_SET_NAME, name);
  lockfilter::write_all(STDOUT_FILENO, "ready\n", "the output");
  repeat(step);
}

void set(const std::string& path, const std::string& value) {
  lockfilter::write_all(Fd{::open(path.c_str(), O_WRONLY)}.get(), value, path);
}

std::string make_cgroup(const std::string& path) {
  ::mkdir((cgroups + path).c_str(), 0755);
  return cgroups + path;
}

void cgroup_moves() {
  // A pause of 100 ms lets the kernel leave the state in which moving a task needs no grace period.
  spawn("mover", [] {
    for (const char* cgroup : {"/left", "/right"}) {
      set(make_cgroup(cgroup) + "/cgroup.procs", "0");
      ::usleep(100'000);
    }
  });
  suffer("mkcg", [] {
    ::rmdir(make_cgroup("/brief").c_str());
    ::usleep(50'000);
  });
}

/// The culprit is whoever changes the network meanwhile.
void link_queries() {
  const Fd socket{::socket(AF_INET, SOCK_DGRAM, 0)};
  suffer("victim", [&] {
    ethtool_value link{ETHTOOL_GLINK};
    ifreq request{{"lo"}};
    request.ifr_data = reinterpret_cast<char*>(&link);
    ::ioctl(socket.get(), SIOCETHTOOL, &request);
    ::usleep(2000);
  });
}

void scraping(const Step& confine_scraper) {
  const auto reading = [folder = "/proc/" + std::to_string(::getpid())](const char* file, int pause) {
    return [=] {
      lockfilter::try_read_file(folder + file);
      ::usleep(pause);
    };
  };
  spawn("scraper", reading("/smaps_rollup", 5000), confine_scraper);
  spawn("peeker", reading("/cmdline", 1000));
  const auto allocate = [](std::size_t size, int flags) {
    return ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  };
  ::prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
  allocate(256 << 20, MAP_POPULATE);
  suffer("app", [&] {
    ::munmap(allocate(4096, 0), 4096);
    ::usleep(500);
  });
}

/// Reading smaps takes each VMA's own lock, on kernels as new as 7.3. So does a change of protection.
void reprotecting() {
  spawn("scraper", [path = "/proc/" + std::to_string(::getpid()) + "/smaps"] {
    lockfilter::try_read_file(path);
    ::usleep(2000);
  });
  ::prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
  void* memory =
      ::mmap(nullptr, 256 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  suffer("app", [&] {
    for (const int protection : {PROT_READ, PROT_READ | PROT_WRITE}) ::mprotect(memory, 4096, protection);
    ::usleep(1000);
  });
}

pthread_mutex_t cache_mutex = PTHREAD_MUTEX_INITIALIZER;

[[gnu::noinline]] void refresh_cache() {
  ::pthread_mutex_lock(&cache_mutex);
  ::usleep(50'000);
  ::pthread_mutex_unlock(&cache_mutex);
  ::usleep(5000);
}

void cache_lookups() {
  std::thread([] {
    ::prctl(PR_SET_NAME, "refresher");
    repeat(refresh_cache);
  }).detach();
  suffer("server", [] {
    ::pthread_mutex_lock(&cache_mutex);
    ::pthread_mutex_unlock(&cache_mutex);
    ::usleep(1000);
  });
}

/// To so many microseconds in each 100 ms.
void limit_cpu(int quota) {
  set(cgroups + "/cgroup.subtree_control", "+cpu");
  set(make_cgroup("/mon") + "/cpu.max", std::to_string(quota) + " 100000");
  set(cgroups + "/mon/cgroup.procs", "0");
}

void start_threads(int count, const Step& step) {
  pthread_attr_t small;
  ::pthread_attr_init(&small);
  ::pthread_attr_setstacksize(&small, 64 << 10);
  ::pthread_setattr_default_np(&small);
  for (int i = 0; i < count; ++i) std::thread(repeat, step).detach();
}

/// Each lock has a holder that never wakes.
void stuck(int locks, int waiters) {
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &files);
  const std::vector<Clog> clogs(locks);
  std::array<int, 2> started{};
  if (::pipe(started.data()) != 0) std::abort();
  spawn(
      "sleeper", [&] { clogs[0].hold(0); },
      [&] {
        for (int i = 1; i < locks; ++i) start_threads(1, [&, i] { clogs[i].hold(0); });
        std::ignore = ::write(started[1], "x", 1);
      });
  // Thousands of waiters that found their locks free would keep the holders from starting.
  if (char done = 0; ::read(started[0], &done, 1) != 1) std::abort();
  ::usleep(200'000);
  ::prctl(PR_SET_NAME, "victim");
  std::atomic<pid_t> latest = 0;
  for (int i = 0; i < waiters; ++i) {
    start_threads(1, [&, i] {
      latest = ::gettid();
      clogs[i % locks].touch();
    });
  }
  const auto status = [&] {
    return lockfilter::try_read_file("/proc/self/task/" + std::to_string(latest) + "/status");
  };
  while (status().value_or("").find("disk sleep") == std::string::npos) ::usleep(10'000);
  // No signal ends those waits. This thread stays out of them, so that its death can end the holder.
  suffer("victim", ::pause);
}

/// SIGUSR1 to the victim starts the stall. It prints "stalled" when that is over.
void one_stall() {
  const Clog clog;
  std::array<int, 2> cue{};
  if (::pipe(cue.data()) != 0) std::abort();
  spawn("chatter", [&] {
    clog.hold(1000);
    ::usleep(1000);
  });
  spawn("staller", [&] {
    if (char go = 0; ::read(cue[0], &go, 1) != 1) return;
    clog.hold(200'000);
    lockfilter::write_all(STDOUT_FILENO, "stalled\n", "the output");
  });
  static const int cue_fd = cue[1];
  std::signal(SIGUSR1, [](int) { std::ignore = ::write(cue_fd, "x", 1); });
  ::prctl(PR_SET_NAME, "victim");
  start_threads(7, [&] { clog.touch(); });
  suffer("victim", [&] { clog.touch(); });
}

void child_scans() {
  std::array<int, 2> born{};
  if (::pipe(born.data()) != 0) std::abort();
  const auto have_many_children = [&] {
    pin_to_cpu(0);
    const auto idle = [](void*) { return ::prctl(PR_SET_PDEATHSIG, SIGKILL) + ::pause(); };
    constexpr std::size_t children = 1000, stack_size = 8192;
    static std::vector<char> stacks(children * stack_size);
    for (std::size_t i = 1; i <= children; ++i)
      ::clone(idle, stacks.data() + i * stack_size, CLONE_VM | SIGCHLD, nullptr);
    std::ignore = ::write(born[1], "x", 1);
  };
  spawn(
      "scanner",
      [] {
        for (int i = 0; i < 30; ++i) ::wait4(-1, nullptr, WNOHANG, nullptr);
        ::usleep(3000);
      },
      have_many_children);
  if (char done = 0; ::read(born[0], &done, 1) != 1) std::abort();
  pin_to_cpu(1);
  suffer("forker", [] {
    if (::vfork() == 0) ::_exit(0);  // NOLINT(*unsafe*): a copy of the memory would only add time.
    ::wait(nullptr);
    ::usleep(3000);
  });
}

/// The victim waits for a file's position, whose holder waits for the inode, which a writer has.
void chain() {
  std::FILE* file = std::tmpfile();
  const int shared = ::fileno(file);
  const std::string bulk(16 << 20, 'x');
  spawn("writer", [&] {
    std::ignore = ::pwrite(shared, bulk.data(), bulk.size(), 0);
    ::usleep(1000);
  });
  spawn("middle", [&] {
    std::ignore = ::write(shared, "x", 1);
    ::usleep(1000);
  });
  suffer("victim", [&] {
    ::lseek(shared, 0, SEEK_SET);
    ::usleep(1000);
  });
}

/// A rename waits for another, which waits for a link, which waits for a fallocate. `folder` is best on
/// tmpfs.
void renames(const char* folder, const Step& confine_backup) {
  if (folder == nullptr || ::chdir(folder) != 0) return;
  for (const char* name : {"spool", "done", "new", "old"}) ::mkdir(name, 0700);
  for (const char* name : {"spool/job", "new/page"}) ::close(::creat(name, 0600));
  const Fd image{::creat("image", 0600)};
  const auto moving = [](const char* from, const char* to) {
    return [=] {
      if (::rename(from, to) != 0) ::rename(to, from);
      ::usleep(1000);
    };
  };
  spawn(
      "backup",
      [&] {
        ::fallocate(image.get(), 0, 0, 512 << 20);
        std::ignore = ::ftruncate(image.get(), 0);
        ::usleep(1000);
      },
      confine_backup);
  spawn("linker", [] {
    if (::link("image", "spool/image") != 0) ::unlink("spool/image");
    ::usleep(300);
  });
  spawn("mover", moving("spool/job", "done/job"));
  suffer("frontend", [step = moving("new/page", "old/page")] {
    step();
    ::usleep(2000);
  });
}

/// Each process waits for its child of vfork, and the last for a pipe's mutex whose holder never wakes.
void nested_vforks(int depth) {
  static const Clog clog;
  spawn("sleeper", [] { clog.hold(0); });
  ::usleep(200'000);
  static std::vector<char> stacks;
  static int left = 0;
  constexpr std::size_t stack_size = 16 << 10;
  stacks.resize((left = depth) * stack_size);
  static int (*const descend)(void*) = [](void*) {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    ::prctl(PR_SET_NAME, "launcher");
    if (left == 0) suffer("helper", [] { clog.touch(); });
    return ::clone(descend, stacks.data() + left-- * stack_size, CLONE_VM | CLONE_VFORK | SIGCHLD, nullptr);
  };
  descend(nullptr);
}

}  // namespace

int main(int argc, char** argv) {
  const auto number = [&](int index) { return index < argc ? std::max(std::atoi(argv[index]), 1) : 1; };
  const std::map<std::string, Step> stalls{
      {"cgroup", cgroup_moves},
      {"rtnl", link_queries},
      {"smaps", [] { scraping([] {}); }},
      {"throttled", [] { scraping([] { limit_cpu(10'000); }); }},
      {"stuck", [&] { stuck(number(2), number(3)); }},
      {"tasklist", child_scans},
      {"once", one_stall},
      {"chain", chain},
      {"vma", reprotecting},
      {"mutex", cache_lookups},
      {"renames", [&] { renames(argv[2], [] {}); }},
      {"throttled-renames", [&] { renames(argv[2], [] { limit_cpu(1000); }); }},
      {"vfork", [&] { nested_vforks(number(2)); }},
  };
  if (argc > 1 && stalls.contains(argv[1])) stalls.at(argv[1])();
  std::fputs(
      "usage: stalls cgroup|rtnl|smaps|throttled|stuck [LOCKS WAITERS]|tasklist|once|chain|vfork [DEPTH]|\n"
      "              vma|mutex|renames FOLDER|throttled-renames FOLDER\n",
      stderr);
  return 2;
}
