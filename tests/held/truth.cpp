#include "tests/held/truth.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sched.h>
#include <sys/syscall.h>

#include <array>
#include <sstream>

#include "base/errors.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "filter/compile/internals.hpp"
#include "tests/support/process.hpp"

namespace lockfilter::test {
namespace {

std::optional<Kernel> kernel_with_module;

const kallsyms::KernelView& guest_view() { return Internals::machine(guest_kernel())->kernel(); }

}  // namespace

void reload_module() {
  const char* guest = std::getenv("GUEST_NAME");
  if (guest == nullptr) throw Error(ErrorKind::usage, "this runs only under tools/guest");
  ::syscall(SYS_delete_module, "truth", 0);
  const Fd file = open_for_reading(formatted("{}{}/truth.ko", LOCKFILTER_BINARY_DIR "/module/", guest));
  if (::syscall(SYS_finit_module, file.get(), "", 0) != 0) throw errno_error("cannot load truth.ko");
  kernel_with_module = Kernel::running();
}

const Kernel& guest_kernel() {
  if (!kernel_with_module) reload_module();
  return *kernel_with_module;
}

bool is_realtime() { return guest_view().is_realtime(); }

std::uint64_t module_symbol(const std::string& name) {
  return guest_view().symbols().named(name).at(0)->address;
}

std::optional<int> state_at(std::uint64_t ip) {
  const kallsyms::Symbol* symbol = guest_view().symbols().containing(ip);
  if (!symbol || !symbol->name.starts_with("truth_state_")) return std::nullopt;
  return symbol->name.back() - '0';
}

std::vector<TrueLock> true_locks() {
  guest_kernel();
  std::vector<TrueLock> locks;
  std::istringstream lines(read_file("/proc/truth_locks"));
  for (TrueLock lock; lines >> std::hex >> lock.address >> lock.lock_class >> std::dec >> lock.descriptor;)
    locks.push_back(lock);
  return locks;
}

std::uint64_t true_address(std::string_view lock_class, int descriptor) {
  for (const TrueLock& lock : true_locks()) {
    if (lock.lock_class == lock_class && lock.descriptor == descriptor) return lock.address;
  }
  throw Error(ErrorKind::failure, formatted("the module lists no {}", lock_class));
}

std::vector<TrueTime> true_times() {
  guest_kernel();
  std::vector<TrueTime> times;
  std::istringstream lines(read_file("/proc/truth_times"));
  for (TrueTime time{}; lines >> time.before >> time.after;) times.push_back(time);
  return times;
}

void act(const std::string& script) {
  if (::access("/proc/truth", F_OK) != 0) guest_kernel();
  write_all(Fd{::open("/proc/truth", O_WRONLY | O_CLOEXEC)}.get(), script, script);
}

std::string repeated(std::size_t count, const std::string& words) { return join(Words(count, words), " "); }

void await_sleep(int tid) {
  const auto is_asleep = [tid] {
    const std::string status = read_file(formatted("/proc/{}/stat", tid));
    return status[status.rfind(')') + 2] != 'R' &&
           read_file(formatted("/proc/{}/stack", tid)).find("[truth]") != std::string::npos;
  };
  ASSERT_TRUE(eventually(is_asleep, std::chrono::seconds{30}));
}

Actor::Actor() {
  guest_kernel();
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw errno_error("cannot make a pipe");
  read_end_.reset(ends[0]);
  write_end_.reset(ends[1]);
  thread_ = std::thread([this] {
    tid_ = ::gettid();
    tid_.notify_one();
    for (char go = 0; ::read(read_end_.get(), &go, 1) == 1;) std::exchange(task_, {})();
  });
  tid_.wait(0);
}

Actor::~Actor() {
  write_end_.reset();
  thread_.join();
}

void Actor::start(const std::string& script) {
  task_ = std::packaged_task<void()>([script] { test::act(script); });
  result_ = task_.get_future();
  write_all(write_end_.get(), "!", "the actor's pipe");
}

void Actor::finish() { result_.get(); }

void Actor::act(const std::string& script) {
  start(script);
  finish();
}

void Actor::block_on(const std::string& script) {
  start(script);
  await_sleep(tid_);
}

Hammer::Hammer(const std::string& script, int cpu, bool real_time) {
  guest_kernel();
  thread_ = std::jthread([=, this](const std::stop_token& stop) {
    pin_to_cpu(cpu);
    const sched_param priority{10};
    if (real_time) ::sched_setscheduler(0, SCHED_FIFO, &priority);
    tid_ = ::gettid();
    tid_.notify_one();
    while (!stop.stop_requested()) act(script);
  });
  tid_.wait(0);
}

}  // namespace lockfilter::test
