// Stalls of a chosen length, for the tests and the benchmark of watch.
//   cued KIND MILLISECONDS [COUNT [PAUSE [THREADS]]]
// It starts THREADS idle threads and prints "ready". At each SIGUSR1, "victim" then waits COUNT times for a
// lock that "holder" keeps for that long, each time after a pause of one to two times PAUSE milliseconds. It
// prints the nanoseconds of each wait.
#include <sched.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <chrono>
#include <csignal>
#include <functional>
#include <iostream>
#include <map>
#include <mutex>
#include <random>
#include <semaphore>
#include <thread>

#include "base/process.hpp"
#include "examples/clog.hpp"
#include "examples/pin_to_cpu.hpp"

namespace {

using lockfilter::Fd;
using Clock = std::chrono::steady_clock;
using std::chrono::microseconds;
using std::chrono::milliseconds;

struct Lock {
  std::function<void(milliseconds)> hold;
  std::function<void()> touch;
  bool has_running_holder = false;
};

milliseconds asked_length;

Lock pipe_mutex() {
  static const lockfilter::Clog clog;
  return {[](milliseconds length) { clog.hold(microseconds(length).count()); }, [] { clog.touch(); }};
}

std::mutex cued_mutex;

Lock pthread_mutex() {
  return {[](milliseconds length) {
            const std::lock_guard held(cued_mutex);
            std::this_thread::sleep_for(length);
          },
          [] { const std::lock_guard held(cued_mutex); }};
}

Lock busy_pthread_mutex() {
  return {[](milliseconds length) {
            const std::lock_guard held(cued_mutex);
            for (const Clock::time_point end = Clock::now() + length; Clock::now() < end;) continue;
          },
          pthread_mutex().touch, true};
}

Lock file_lock() {
  static const std::string path = "/proc/self/fd/" + std::to_string(::memfd_create("lock", 0));
  static const auto hold = [](milliseconds length) {
    const Fd file{::open(path.c_str(), O_RDONLY)};
    ::flock(file.get(), LOCK_EX);
    std::this_thread::sleep_for(length);
  };
  return {hold, [] { hold({}); }};
}

/// Its holder runs, on another CPU, so that its waiter spins. It reads memory in which each page faults, and
/// each read is sized by the speed of the one before.
Lock file_position() {
  constexpr std::size_t pieces = 1024, largest_piece = 2 << 20, size = pieces * largest_piece;
  static const Fd file{::open("/proc/self/mem", O_RDONLY)};
  static std::vector<char> buffer(largest_piece);
  static double bytes_a_second = 1e8;
  static void* const zeros = ::mmap(nullptr, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  ::madvise(zeros, size, MADV_NOHUGEPAGE);
  const auto rewind = [] { ::lseek(file.get(), reinterpret_cast<off_t>(zeros), SEEK_SET); };
  const auto hold = [rewind](milliseconds length) {
    lockfilter::pin_to_cpu(0);
    const auto piece = static_cast<std::size_t>(bytes_a_second * length.count() / 1e3 / pieces);
    const std::vector<iovec> places(pieces, {buffer.data(), std::min(piece, buffer.size())});
    rewind();
    const Clock::time_point start = Clock::now();
    const ssize_t bytes = ::readv(file.get(), places.data(), pieces);
    bytes_a_second = bytes / std::chrono::duration<double>(Clock::now() - start).count();
    ::madvise(zeros, size, MADV_DONTNEED);
  };
  hold(milliseconds{50});
  hold(milliseconds{50});
  lockfilter::pin_to_cpu(1);
  return {hold, rewind, true};
}

/// No lock at all, so that no hook times the wait. The victim is blocked until its child, "holder", exits.
Lock vfork_child() {
  const auto child = [](void* /*unused*/) {
    ::prctl(PR_SET_NAME, "holder");
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    return ::usleep(microseconds(asked_length).count());
  };
  return {[](milliseconds) {},
          [child] {
            std::vector<char> stack(64 << 10);
            ::waitpid(::clone(child, stack.data() + stack.size(), CLONE_VM | CLONE_VFORK | SIGCHLD, nullptr),
                      nullptr, 0);
          },
          true};
}

Clock::duration time_of_fork() {
  const Clock::time_point start = Clock::now();
  const pid_t child = ::fork();
  if (child == 0) ::_exit(0);
  const Clock::duration length = Clock::now() - start;
  ::waitpid(child, nullptr, 0);
  return length;
}

/// A fork holds mmap_lock while it copies the mappings. They grow until that takes long enough, up to 1.4
/// GiB.
Lock mmap_lock() {
  constexpr std::size_t size = 24 << 10, at_once = 5000, most = 60'000;
  for (std::size_t count = 0; count < most && std::min(time_of_fork(), time_of_fork()) < asked_length;) {
    for (const std::size_t end = count + at_once; count < end; ++count) {
      // Neighbours that are alike would be merged.
      std::ignore = ::mmap(nullptr, size, PROT_WRITE | (count % 2 == 0 ? PROT_READ : 0),
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    }
  }
  lockfilter::pin_to_cpu(1);
  return {[](milliseconds) { lockfilter::pin_to_cpu(0), time_of_fork(); },
          [] { ::munmap(::mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096); }, true};
}

Clock::duration stall(const Lock& lock, milliseconds length) {
  // The head start only has to let the holder take the lock.
  const milliseconds head_start = std::min(length / 4, milliseconds{20});
  std::binary_semaphore has_started{0};
  std::string folder;
  const std::jthread holder([&] {
    ::prctl(PR_SET_NAME, "holder");
    folder = "/proc/self/task/" + std::to_string(::gettid());
    has_started.release();
    lock.hold(length + head_start);
  });
  has_started.acquire();
  std::this_thread::sleep_for(head_start);
  // A slow machine can need longer. The holder's only interruptible sleep is the one with the lock.
  while (!lock.has_running_holder &&
         !lockfilter::status_value(folder, "State").value_or("S").starts_with('S'))
    std::this_thread::sleep_for(milliseconds{1});
  const Clock::time_point start = Clock::now();
  lock.touch();
  return Clock::now() - start;
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, Lock (*)()> kinds{
      {"mutex", pipe_mutex},   {"futex", pthread_mutex}, {"busy", busy_pthread_mutex}, {"flock", file_lock},
      {"spin", file_position}, {"fork", mmap_lock},      {"vfork", vfork_child}};
  if (argc < 3 || !kinds.contains(argv[1])) return 2;
  const auto number = [&](int index, int usual) { return index < argc ? std::atoi(argv[index]) : usual; };
  sigset_t cue;
  sigemptyset(&cue);
  sigaddset(&cue, SIGUSR1);
  ::sigprocmask(SIG_BLOCK, &cue, nullptr);
  ::prctl(PR_SET_NAME, "victim");
  static std::counting_semaphore<> never{0};
  for (int i = 0; i < number(5, 0); ++i) std::thread([] { never.acquire(); }).detach();
  asked_length = milliseconds{number(2, 0)};
  const Lock lock = kinds.at(argv[1])();
  std::cout << "ready\n" << std::flush;

  std::minstd_rand random(1);  // NOLINT(*msc*): the same pauses in each run.
  std::uniform_int_distribution<int> pause(1000 * number(4, 0), 2000 * number(4, 0));
  while (::sigwaitinfo(&cue, nullptr) > 0 || errno == EINTR) {
    for (int i = 0; i < number(3, 1); ++i) {
      std::this_thread::sleep_for(microseconds{pause(random)});
      std::cout << std::chrono::nanoseconds(stall(lock, asked_length)).count() << '\n' << std::flush;
    }
  }
}
