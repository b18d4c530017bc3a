// Threads that use glibc's locks, in a program with symbols. It prints "ready", and goes on until it is
// killed.
#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <cstdio>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <thread>

using Step = std::function<void()>;

pthread_mutex_t cache_mutex, other_mutex;
pthread_rwlock_t table_lock;
std::atomic<unsigned> bare_word;
struct {
  long hits = 0;
  std::mutex mutex;
} statistics;

static int steps_before_sleep = 200'000;

// The tests find these by name.
extern "C" {
[[gnu::noinline]] void compute(int steps) {
  for (volatile int i = 0; i < steps;) i = i + 1;
}
[[gnu::noinline]] void with_lock(int microseconds) {
  compute(steps_before_sleep);
  ::usleep(microseconds);
  compute(1);
}
[[gnu::noinline]] void without_lock(int microseconds) {
  compute(steps_before_sleep);
  ::usleep(microseconds);
  compute(1);
}
}

namespace {

std::atomic<std::int64_t> waited_ns;

void start(const char* name, const Step& step) {
  std::thread([name, step] {
    ::prctl(PR_SET_NAME, name);
    for (;;) step();
  }).detach();
}

void start_process(const char* name, const Step& step) {
  if (::fork() != 0) return;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::prctl(PR_SET_NAME, name);
  for (;;) step();
}

Step holding(const Step& lock, const Step& unlock, int inside_us, int outside_us) {
  return [=] {
    const auto before = std::chrono::steady_clock::now();
    lock();
    waited_ns += (std::chrono::steady_clock::now() - before).count();
    if (inside_us > 0) with_lock(inside_us);
    unlock();
    inside_us > 0 ? without_lock(outside_us) : static_cast<void>(::usleep(outside_us));
  };
}

/// The holder keeps it for long, and two victims take it far more often.
void contend(const Step& lock, const Step& unlock, const Step& victims_lock,
             decltype(start) start_holder = start) {
  start_holder("holder", holding(lock, unlock, 40'000, 5000));
  for (int i = 0; i < 2; ++i) start("victim", holding(victims_lock, unlock, 0, 2000));
}

void contend_for(pthread_mutex_t* mutex, const std::function<void(pthread_mutexattr_t*)>& configure,
                 decltype(start) start_holder = start) {
  pthread_mutexattr_t attributes;
  ::pthread_mutexattr_init(&attributes);
  configure(&attributes);
  ::pthread_mutex_init(mutex, &attributes);
  const Step lock = [mutex] { ::pthread_mutex_lock(mutex); };
  contend(
      lock, [mutex] { ::pthread_mutex_unlock(mutex); }, lock, start_holder);
}

Step of_type(int type) {
  return [type] {
    contend_for(&cache_mutex, [type](auto* attributes) { ::pthread_mutexattr_settype(attributes, type); });
  };
}

Step rwlock(int (*holders)(pthread_rwlock_t*), int (*victims)(pthread_rwlock_t*)) {
  return [=] {
    contend([=] { holders(&table_lock); }, [] { ::pthread_rwlock_unlock(&table_lock); },
            [=] { victims(&table_lock); });
  };
}

/// A pool at rest, which is woken often enough for its futexes to pass through every small value.
void idle() {
  static std::array<std::mutex, 8> mutexes;
  static std::array<std::condition_variable, 8> has_work;
  static sem_t tickets;
  ::sem_init(&tickets, 0, 0);
  for (std::size_t i = 0; i < has_work.size(); ++i) {
    start("worker", [i] {
      std::unique_lock lock(mutexes.at(i));
      has_work.at(i).wait(lock);
    });
    for (std::size_t times = 0; times < i; ++times) {
      ::usleep(5000);
      has_work.at(i).notify_one();
    }
  }
  start("counter", [] { ::sem_wait(&tickets); });
  // The call that std::future makes, beside a word that would be a robust mutex's kind.
  start("expecter", [] {
    alignas(8) static std::array<unsigned, 6> words{FUTEX_WAITERS, 0, 0, 0, 16, 0};
    ::syscall(SYS_futex, words.data(), FUTEX_WAIT, FUTEX_WAITERS, nullptr);
  });
  start("joiner", [] { std::thread(::pause).join(); });
}

[[gnu::noinline]] void take_bare_lock() {
  while (bare_word.exchange(2) != 0) ::syscall(SYS_futex, &bare_word, FUTEX_WAIT_PRIVATE, 2, nullptr);
}

[[gnu::noinline]] void await_bare_condition() {
  ::syscall(SYS_futex, &bare_word, FUTEX_WAIT_PRIVATE, 2, nullptr);
  compute(1);
}

void release_bare_word() {
  bare_word = 0;
  ::syscall(SYS_futex, &bare_word, FUTEX_WAKE_PRIVATE, 3);
}

/// Runs `scene` at SIGHUP, and then prints "done".
void on_cue(const Step& scene) {
  static sigset_t cue;
  ::sigaddset(&cue, SIGHUP);
  ::sigprocmask(SIG_BLOCK, &cue, nullptr);
  start("starter", [scene] {
    ::sigwaitinfo(&cue, nullptr);
    scene();
    ::dprintf(STDOUT_FILENO, "done\n");
    ::pause();
  });
}

void contend_for_bare_word(std::int64_t ns) {
  release_bare_word();
  contend(take_bare_lock, release_bare_word, take_bare_lock);
  while (waited_ns < ns) ::usleep(10'000);
}

/// A new thread waits on the word for 100 ms, so many times.
void wait_on_bare_word(int times, const char* name, void (*wait)()) {
  for (int i = 0; i < times; ++i) {
    bare_word = 2;
    const std::jthread waiter([=] {
      ::prctl(PR_SET_NAME, name);
      wait();
    });
    ::usleep(100'000);
    release_bare_word();
  }
}

/// A lock whose first waiter has a stack that shows none.
void disguised() {
  on_cue([] { contend_for_bare_word(1'000'000'000); });
  bare_word = 2;
  start("early", [] {
    ::syscall(SYS_futex, &bare_word, FUTEX_WAIT_PRIVATE, 2, nullptr);
    ::pause();
  });
}

void condition_then_lock() {
  on_cue([] {
    wait_on_bare_word(5, "idler", await_bare_condition);
    contend_for_bare_word(3'000'000'000);
  });
}

void lock_then_condition() {
  on_cue([] {
    wait_on_bare_word(3, "victim", take_bare_lock);
    // A lock's waiter is reported once in two seconds.
    ::usleep(2'100'000);
    wait_on_bare_word(5, "idler", await_bare_condition);
  });
}

void deadlock() {
  const auto in_order = [](pthread_mutex_t* first, pthread_mutex_t* second) {
    return [=] {
      static std::atomic<int> holders;
      ::pthread_mutex_lock(first);
      for (++holders; holders < 2;) ::usleep(1000);
      ::pthread_mutex_lock(second);
    };
  };
  start("forward", in_order(&cache_mutex, &other_mutex));
  start("backward", in_order(&other_mutex, &cache_mutex));
  ::usleep(100'000);
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, Step> scenes{
      {"normal", of_type(PTHREAD_MUTEX_NORMAL)},
      {"recursive", of_type(PTHREAD_MUTEX_RECURSIVE)},
      {"adaptive", of_type(PTHREAD_MUTEX_ADAPTIVE_NP)},
      {"pi",
       [] {
         contend_for(&cache_mutex, [](auto* attributes) {
           ::pthread_mutexattr_setprotocol(attributes, PTHREAD_PRIO_INHERIT);
         });
       }},
      {"robust",
       [] {
         contend_for(&cache_mutex, [](auto* attributes) {
           ::pthread_mutexattr_setrobust(attributes, PTHREAD_MUTEX_ROBUST);
         });
       }},
      {"shared",
       [] {
         void* page = ::mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
         contend_for(
             static_cast<pthread_mutex_t*>(page),
             [](auto* attributes) { ::pthread_mutexattr_setpshared(attributes, PTHREAD_PROCESS_SHARED); },
             start_process);
       }},
      {"heap", [] { contend_for(new pthread_mutex_t, [](auto*) {}); }},
      {"standard",
       [] {
         contend([] { statistics.mutex.lock(); }, [] { statistics.mutex.unlock(); },
                 [] { statistics.mutex.lock(); });
       }},
      {"readers", rwlock(::pthread_rwlock_wrlock, ::pthread_rwlock_rdlock)},
      {"writers", rwlock(::pthread_rwlock_rdlock, ::pthread_rwlock_wrlock)},
      {"idle", idle},
      {"disguised", disguised},
      {"condition-then-lock", condition_then_lock},
      {"lock-then-condition", lock_then_condition},
      {"deadlock", deadlock},
      {"alone",
       [] {
         // It is sampled while it runs, so it has to run for a good part of its time on the fastest
         // processor.
         steps_before_sleep = 2'000'000;
         start("holder", holding([] { ::pthread_mutex_lock(&cache_mutex); },
                                 [] { ::pthread_mutex_unlock(&cache_mutex); }, 500, 500));
       }},
  };
  if (argc != 2 || !scenes.contains(argv[1])) return 2;
  // SIGUSR1 has it print how long its threads have waited so far, and SIGUSR2 has it become another program.
  sigset_t cues;
  ::sigemptyset(&cues);
  ::sigaddset(&cues, SIGUSR1);
  ::sigaddset(&cues, SIGUSR2);
  ::sigprocmask(SIG_BLOCK, &cues, nullptr);
  scenes.at(argv[1])();
  ::dprintf(STDOUT_FILENO, "ready\n");
  for (int cue = 0; ::sigwait(&cues, &cue) == 0 && cue == SIGUSR1;)
    ::dprintf(STDOUT_FILENO, "%ld\n", waited_ns.load());
  return ::execlp("sleep", "sleep", "1000", nullptr);
}
