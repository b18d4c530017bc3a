// Programs in which "client" is held up by "culprit", other than by a mutex of their own. Each prints one
// line once it is under way. With "stays", the culprit never ends the wait. usage: waiters SCENE [stays]
#include <arpa/inet.h>
#include <dlfcn.h>
#include <link.h>
#include <malloc.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <condition_variable>
#include <csignal>
#include <cstdio>
#include <functional>
#include <future>
#include <map>
#include <mutex>
#include <string>
#include <thread>

namespace {

using Ends = std::array<int, 2>;

bool stays = false;

void name(const char* text) { ::prctl(PR_SET_NAME, text); }

[[noreturn]] void forever(const std::function<void()>& step) {
  while (true) step();
}

[[gnu::noinline]] void dawdle() {
  ::usleep(50'000);
  while (stays) ::sleep(1000);
}

/// A culprit that computes is to have a CPU, whatever else the machine runs. Or its cause would be no-cpu.
void outrank_others() { ::setpriority(PRIO_PROCESS, ::gettid(), -20); }

[[gnu::noinline]] void compute() {
  const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(50);
  while (stays || std::chrono::steady_clock::now() < end) {
    for (int i = 0; i < 100'000; ++i) asm volatile("");
  }
}

void start_thread(const char* text, const std::function<void()>& step) {
  std::thread([=] {
    name(text);
    forever(step);
  }).detach();
}

void start_process(const char* text, const std::function<void()>& body) {
  if (::fork() != 0) return;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  name(text);
  body();
  ::_exit(0);
}

[[noreturn]] void be_client(const std::function<void()>& step) {
  name("client");
  std::ignore = ::write(STDOUT_FILENO, "ready\n", 6);
  forever(step);
}

void send_byte(int end) { std::ignore = ::write(end, "x", 1); }

void take_bytes(int end) {
  std::array<char, 1 << 16> bytes{};
  if (::read(end, bytes.data(), bytes.size()) <= 0) ::_exit(0);
}

/// The client's end, and the server's.
Ends connected(int family) {
  sockaddr_in inet{AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  sockaddr_un local{AF_UNIX};
  auto* address =
      family == AF_INET ? reinterpret_cast<sockaddr*>(&inet) : reinterpret_cast<sockaddr*>(&local);
  socklen_t size = family == AF_INET ? sizeof inet : sizeof local;
  const int listener = ::socket(family, SOCK_STREAM, 0), client = ::socket(family, SOCK_STREAM, 0);
  // A unix socket that is bound to no name gets one.
  if (::bind(listener, address, family == AF_INET ? size : sizeof local.sun_family) != 0 ||
      ::listen(listener, 8) != 0 || ::getsockname(listener, address, &size) != 0 ||
      ::connect(client, address, size) != 0)
    std::abort();
  const int server = ::accept(listener, nullptr, nullptr);
  ::close(listener);
  return {client, server};
}

/// Returns the client's end.
int serve(
    const char* text, Ends ends, const std::function<void()>& work,
    const std::function<void()>& prepare = [] {}) {
  start_process(text, [&] {
    ::close(ends[0]);
    prepare();
    forever([&] {
      take_bytes(ends[1]);
      work();
      send_byte(ends[1]);
    });
  });
  ::close(ends[1]);
  return ends[0];
}

[[gnu::noinline]] void ask(
    int server, const std::function<void()>& await = [] {}) {
  send_byte(server);
  await();
  take_bytes(server);
}

void be_client_of(int server) {
  be_client([=] { ask(server); });
}

/// Returns the end to write to.
int slowly_read_pipe() {
  Ends ends{};
  std::ignore = ::pipe(ends.data());
  start_process("culprit", [&] {
    ::close(ends[1]);
    forever([&] {
      dawdle();
      take_bytes(ends[0]);
    });
  });
  ::close(ends[0]);
  return ends[1];
}

void full_pipe() {
  const int end = slowly_read_pipe();
  const std::string bulk(1 << 16, 'x');
  be_client([&] { std::ignore = ::write(end, bulk.data(), bulk.size()); });
}

void empty_pipe() {
  Ends ends{};
  std::ignore = ::pipe(ends.data());
  start_process("culprit", [&] {
    ::close(ends[0]);
    forever([&] {
      dawdle();
      send_byte(ends[1]);
    });
  });
  ::close(ends[1]);
  be_client([&] { take_bytes(ends[0]); });
}

void full_socket() {
  const Ends ends = connected(AF_INET);
  start_process("culprit", [&] {
    ::close(ends[0]);
    forever(dawdle);
  });
  ::close(ends[1]);
  const std::string bulk(1 << 20, 'x');
  be_client([&] { std::ignore = ::write(ends[0], bulk.data(), bulk.size()); });
}

void socket_pair() {
  Ends ends{};
  ::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data());
  be_client_of(serve("culprit", ends, dawdle));
}

void polled() {
  pollfd server{serve("culprit", connected(AF_INET), dawdle), POLLIN};
  be_client([&] { ask(server.fd, [&] { ::poll(&server, 1, -1); }); });
}

void epolled() {
  const int server = serve("culprit", connected(AF_INET), dawdle), events = ::epoll_create1(0);
  epoll_event event{EPOLLIN};
  ::epoll_ctl(events, EPOLL_CTL_ADD, server, &event);
  be_client([&] { ask(server, [&] { ::epoll_wait(events, &event, 1, -1); }); });
}

/// The proxy's backend waits for a mutex.
void relayed() {
  static std::mutex cache_mutex;
  const auto start_holder = [] {
    start_thread("culprit", [] {
      {
        const std::lock_guard held(cache_mutex);
        dawdle();
      }
      ::usleep(200);
    });
    ::usleep(10'000);
  };
  const int backend = serve(
      "backend", connected(AF_UNIX), [] { const std::lock_guard held(cache_mutex); }, start_holder);
  const int proxy = serve("proxy", connected(AF_INET), [=] { ask(backend); });
  ::close(backend);
  be_client([=] {
    ask(proxy);
    ::usleep(1000);
  });
}

void child() {
  be_client([] {
    start_process("culprit", dawdle);
    ::wait(nullptr);
  });
}

void future() {
  be_client([] {
    // Not std::async, whose future joins the thread instead with GCC 14.
    std::packaged_task<void()> task([] {
      name("culprit");
      dawdle();
    });
    std::future<void> answer = task.get_future();
    std::thread(std::move(task)).detach();
    answer.get();
  });
}

void stdio() {
  std::FILE* log = ::fdopen(slowly_read_pipe(), "w");
  start_thread("logger", [=, bulk = std::string(1 << 17, 'x')] {
    std::fputs(bulk.c_str(), log);
    ::usleep(200);
  });
  ::usleep(20'000);
  be_client([=] {
    std::fputs("a line\n", log);
    ::usleep(1000);
  });
}

void once() {
  be_client([] {
    std::once_flag flag;
    std::promise<void> begun;
    std::thread first([&] {
      name("culprit");
      std::call_once(flag, [&] {
        begun.set_value();
        dawdle();
      });
    });
    begun.get_future().wait();
    std::call_once(flag, [] {});
    first.join();
  });
}

[[gnu::noinline]] int setting() {
  static const int value = (dawdle(), ::getpid());
  return value;
}

/// It can only stay, since a static is initialized once.
void initialized_static() {
  start_thread("bystander", [] { ::sleep(1000); });
  start_thread("culprit", setting);
  ::usleep(100'000);
  be_client(setting);
}

/// mallinfo2() walks the free chunks with the arena's lock.
void arena() {
  ::mallopt(M_ARENA_MAX, 1);
  std::vector<void*> chunks(2'000'000);
  for (void*& chunk : chunks) chunk = std::malloc(150);
  for (std::size_t i = 0; i < chunks.size(); i += 2) std::free(chunks[i]);
  start_thread("culprit", [] {
    outrank_others();
    ::mallinfo2();
    ::usleep(200);
  });
  be_client([] {
    void* volatile chunk = std::malloc(4096);
    std::free(chunk);
    ::usleep(1000);
  });
}

[[gnu::noinline]] void load_plugin() { ::dlclose(::dlopen("libz.so.1", RTLD_NOW)); }

void loader() {
  start_thread("culprit", [] {
    ::dl_iterate_phdr([](dl_phdr_info*, std::size_t, void*) { return dawdle(), 1; }, nullptr);
    ::usleep(200);
  });
  be_client([] {
    load_plugin();
    ::usleep(1000);
  });
}

/// Its workers await jobs on a condition variable, and its server awaits requests. All is well.
void pool() {
  static std::mutex mutex;
  static std::condition_variable has_jobs;
  static int jobs = 0;
  for (int i = 0; i < 4; ++i) {
    start_thread("worker", [] {
      std::unique_lock held(mutex);
      has_jobs.wait(held, [] { return jobs > 0; });
      --jobs;
      held.unlock();
      ::usleep(2000);
    });
  }
  const Ends ends = connected(AF_INET);
  start_process("visitor", [&] {
    forever([&] {
      ask(ends[0]);
      ::usleep(30'000);
    });
  });
  be_client([&] {
    take_bytes(ends[1]);
    {
      const std::lock_guard held(mutex);
      ++jobs;
    }
    has_jobs.notify_one();
    send_byte(ends[1]);
  });
}

}  // namespace

int main(int count, char** words) {
  stays = count > 2;
  const std::map<std::string, std::function<void()>> scenes{
      {"full-pipe", full_pipe},
      {"empty-pipe", empty_pipe},
      {"full-socket", full_socket},
      {"pair", socket_pair},
      {"unix", [] { be_client_of(serve("culprit", connected(AF_UNIX), dawdle)); }},
      {"tcp", [] { be_client_of(serve("culprit", connected(AF_INET), dawdle)); }},
      {"busy", [] { be_client_of(serve("culprit", connected(AF_INET), compute, outrank_others)); }},
      {"poll", polled},
      {"epoll", epolled},
      {"relayed", relayed},
      {"child", child},
      {"future", future},
      {"stdio", stdio},
      {"once", once},
      {"static", initialized_static},
      {"malloc", arena},
      {"loader", loader},
      {"pool", pool}};
  scenes.at(count > 1 ? words[1] : "")();
}
