// One stall that stays, with names that tell the truth about it.
//   staged NUMBER KIND TWIST WAITERS BYSTANDERS FOLDER
// Each task's name is a letter and NUMBER:
//   W waits for the lock, and H holds it.       R holds a second lock, which H waits for.
//   F held the lock before H.                   X waits for another range of the file, which O holds.
//   P is the main thread of H's process.        B never touches a lock.
// Each W prints its process and its thread, just before it waits.
#include <fcntl.h>
#include <linux/sched.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <csignal>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>

namespace {

using Step = std::function<void()>;

struct Locks {
  pthread_mutex_t mutex;
  pthread_rwlock_t rwlock;
  std::once_flag once;
};

/// All its processes share this.
struct Board {
  Locks locks;
  std::atomic<int> stage;
};

std::string number, kind, path;
int waiters, bystanders;
Board* board;
Locks own_locks;
std::mutex second_lock;

Locks& locks() { return kind == "shared" ? board->locks : own_locks; }

[[noreturn]] void idle() {
  for (;;) ::sleep(1000);
}

void await_stage(int stage) {
  while (board->stage < stage) ::usleep(2000);
}

void become(char role) { ::prctl(PR_SET_NAME, (role + number).c_str()); }

[[noreturn]] void play(char role, const Step& step) {
  become(role);
  step();
  idle();
}

void thread(char role, const Step& step) { std::thread(play, role, step).detach(); }

void process(char role, const Step& step) {
  if (::fork() == 0) play(role, step);
}

/// A task is named after the file that it executes, and it may be sampled before the program can rename it.
void execute_as(char role) {
  const std::string name = role + number, link = path.substr(0, path.rfind('/') + 1) + name;
  std::ignore = ::symlink("/proc/self/exe", link.c_str());
  ::execl(link.c_str(), "staged", name.c_str(), nullptr);
}

/// Gives the number of a task that has ended to a bystander that runs a program of its own.
void reuse(pid_t freed) {
  clone_args arguments{.flags = CLONE_VFORK,
                       .exit_signal = SIGCHLD,
                       .set_tid = reinterpret_cast<std::uint64_t>(&freed),
                       .set_tid_size = 1};
  long child = 0;
  while ((child = ::syscall(SYS_clone3, &arguments, sizeof arguments)) < 0 && errno == EEXIST) ::usleep(1000);
  if (child < 0) std::abort();
  if (child == 0) execute_as('B');
}

void make_locks() {
  pthread_mutexattr_t mutex;
  ::pthread_mutexattr_init(&mutex);
  if (kind == "shared") ::pthread_mutexattr_setpshared(&mutex, PTHREAD_PROCESS_SHARED);
  if (kind == "recursive") ::pthread_mutexattr_settype(&mutex, PTHREAD_MUTEX_RECURSIVE);
  ::pthread_mutex_init(&locks().mutex, &mutex);
  pthread_rwlockattr_t rwlock;
  ::pthread_rwlockattr_init(&rwlock);
  if (kind == "preferring")
    ::pthread_rwlockattr_setkind_np(&rwlock, PTHREAD_RWLOCK_PREFER_WRITER_NONRECURSIVE_NP);
  ::pthread_rwlock_init(&locks().rwlock, &rwlock);
  ::close(::open(path.c_str(), O_CREAT | O_RDONLY, 0600));
}

int lock_file(off_t byte = 0) {
  const int file = ::open(path.c_str(), O_RDWR);
  struct flock range {
    .l_type = F_WRLCK, .l_start = byte, .l_len = 1
  };
  kind == "flock" ? ::flock(file, LOCK_EX) : ::fcntl(file, kind == "ofd" ? F_OFD_SETLKW : F_SETLKW, &range);
  return file;
}

bool is_file_lock() { return kind == "flock" || kind == "posix" || kind == "ofd"; }

void initialize_static(const Step& step) { [[maybe_unused]] static const bool is_done = (step(), true); }

/// Takes the lock, and runs `inside` with it. Returns what lets go of it.
Step hold(const Step& inside = [] {}) {
  Step release = [] { ::pthread_mutex_unlock(&locks().mutex); };
  if (kind == "once") {
    std::call_once(locks().once, [&] { inside(), idle(); });
  } else if (kind == "static") {
    initialize_static([&] { inside(), idle(); });
  } else if (kind == "lease") {
    std::ignore = std::signal(SIGIO, SIG_IGN);
    if (::fcntl(::open(path.c_str(), O_RDONLY), F_SETLEASE, F_RDLCK) != 0) std::abort();
  } else if (is_file_lock()) {
    release = [file = lock_file()] { ::close(file); };
  } else if (kind == "written") {
    ::pthread_rwlock_wrlock(&locks().rwlock);
  } else if (kind == "read" || kind == "preferring") {
    ::pthread_rwlock_rdlock(&locks().rwlock);
  } else {
    ::pthread_mutex_lock(&locks().mutex);
  }
  inside();
  return release;
}

void starve() {
  for (;; ::usleep(1000)) {
    const auto deadline =
        (std::chrono::system_clock::now() + std::chrono::milliseconds{30}).time_since_epoch().count();
    const timespec time{deadline / 1'000'000'000, deadline % 1'000'000'000};
    if (::pthread_mutex_timedlock(&locks().mutex, &time) == 0) return;
  }
}

void wait_as(int waiter) {
  // The later readers of a lock that prefers writers have to find one queued.
  while (kind == "preferring" && waiter > 0 && ::pthread_rwlock_tryrdlock(&locks().rwlock) == 0) {
    ::pthread_rwlock_unlock(&locks().rwlock);
    ::usleep(2000);
  }
  ::dprintf(STDOUT_FILENO, "%d %d\n", ::getpid(), ::gettid());
  if (kind == "timed") {
    starve();
  } else if (kind == "lease") {
    ::open(path.c_str(), O_WRONLY);
  } else if (kind == "written" || kind == "read" || kind == "preferring") {
    const bool reads = kind == "preferring" ? waiter > 0 : kind == "written" && waiter % 2 == 0;
    reads ? ::pthread_rwlock_rdlock(&locks().rwlock) : ::pthread_rwlock_wrlock(&locks().rwlock);
  } else {
    hold();
  }
  std::abort();  // The stall was to stay.
}

void add_bystanders() {
  for (int i = 0; i < bystanders; ++i) {
    thread('B', [i] {
      if (i % 2 == 0) return;
      for (;;) ::usleep(80'000);
    });
  }
}

void add_waiters(decltype(thread) start = thread) {
  for (int i = 0; i < waiters; ++i) start('W', [i] { wait_as(i); });
}

void hold_and_tell() {
  hold([] { ++board->stage; });
}

/// H holds the lock, and waits for a second that R holds.
void stage_two_locks(bool is_deadlock) {
  thread('R', [is_deadlock] {
    second_lock.lock();
    ++board->stage;
    await_stage(2);
    if (is_deadlock) hold();
  });
  await_stage(1);
  thread('H', [] { hold([] { ++board->stage, second_lock.lock(); }); });
  await_stage(2);
}

/// The lock goes from F to H, who has waited for it.
void stage_relay(decltype(thread) start) {
  start('F', [] {
    const Step release = hold([] { ++board->stage; });
    await_stage(2);
    release();
  });
  await_stage(1);
  start('H', [] { hold([] { ++board->stage; }); });
  ::usleep(20'000);
  ++board->stage;
  await_stage(3);
}

void stage_exited_owner() {
  pid_t owner = 0;
  std::thread([&] { owner = ::gettid(), hold(); }).join();
  reuse(owner);
}

/// The taker passes the open file on to H, and exits.
void stage_heir() {
  const pid_t taker = ::fork();
  if (taker == 0) {
    hold();
    process('H', [] { ++board->stage; });
    ::_exit(0);
  }
  ::waitpid(taker, nullptr, 0);
  reuse(taker);
  await_stage(1);
}

void stage_fork_while_held() {
  thread('F', [] {
    const Step release = hold([] { ++board->stage; });
    await_stage(2);
    release();
  });
  await_stage(1);
  process('B', [] { add_waiters(); });
  ++board->stage;
  idle();
}

void stage_ranges() {
  process('H', hold_and_tell);
  process('O', [] { lock_file(1), ++board->stage; });
  await_stage(2);
  add_waiters();
  ::usleep(20'000);
  process('X', [] { lock_file(1); });
  idle();
}

Step then_wait_for_holder(const Step& step) {
  return [step] { step(), await_stage(1); };
}

}  // namespace

int main(int argc, char** argv) {
  if (argc == 2) {
    ::prctl(PR_SET_NAME, argv[1]);
    idle();
  }
  if (argc != 7) return 2;
  number = argv[1];
  kind = argv[2];
  waiters = std::atoi(argv[4]);
  bystanders = std::atoi(argv[5]);
  path = std::string(argv[6]) + "/lock" + number;
  board =
      new (::mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)) Board{};
  make_locks();

  const Step holder_process = then_wait_for_holder([] { process('H', hold_and_tell); });
  const std::map<std::string, Step> twists{
      {"thread", then_wait_for_holder([] { become('P'), thread('H', hold_and_tell); })},
      {"process", holder_process},
      {"queue", [&] { holder_process(), add_waiters(process), idle(); }},
      {"threaded",
       then_wait_for_holder([] { process('P', [] { add_bystanders(), thread('H', hold_and_tell); }); })},
      {"exec", then_wait_for_holder([] { process('H', [] { hold_and_tell(), execute_as('H'); }); })},
      {"inherited", then_wait_for_holder(
                        [] { process('H', [] { hold([] { process('B', [] { ++board->stage; }); }); }); })},
      {"heir", stage_heir},
      {"exited", stage_exited_owner},
      {"forked", stage_fork_while_held},
      {"relay", [] { stage_relay(is_file_lock() || kind == "shared" ? process : thread); }},
      {"ranges", stage_ranges},
      {"chain", [] { stage_two_locks(false); }},
      {"deadlock", [] { stage_two_locks(true); }}};
  become('B');
  if (std::string_view(argv[3]) == "thread") add_bystanders();  // Older than the holder.
  twists.at(argv[3])();
  add_bystanders();
  add_waiters();
  idle();
}
