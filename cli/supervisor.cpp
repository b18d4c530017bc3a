#include "cli/supervisor.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <array>
#include <climits>
#include <thread>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "cli/output.hpp"
#include "cli/own_process.hpp"
#include "cli/stop_signals.hpp"
#include "cli/task_wait.hpp"

namespace lockfilter::cli {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// How long the command may wait in the kernel before we say so, and before we give up on it.
constexpr Duration until_note = 2s, until_leaving_on_signal = 2s, until_leaving_otherwise = 5s;
/// After a signal, for a command that keeps waking up and yet does not end.
constexpr Duration longest_ending = 60s;
constexpr Duration longest_clean_up = 1s;

// The parent's requests to the child start with one of these.
enum Request : char { print_this, let_go, let_go_and_die };

/// It keeps messages apart. A socket would too, but watch promises to open none.
struct Pipe {
  Fd reader, writer;

  Pipe() {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC | O_DIRECT) != 0) throw errno_error("cannot make a pipe");
    reader.reset(ends[0]);
    writer.reset(ends[1]);
  }
};

void send_message(int pipe, const void* bytes, std::size_t size) {
  [[maybe_unused]] const ssize_t ignored = ::write(pipe, bytes, std::min<std::size_t>(size, PIPE_BUF));
}

void close_standard_streams() {
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) ::close(stream);
}

/// Runs in a thread of the child. The parent prints through it, since stderr may be what is stuck. When the
/// parent leaves, it closes the streams, or a pipeline would wait for as long as any thread is stuck.
void serve_parent(int requests, int update) {
  std::array<char, 4096> request{};
  ssize_t size = 0;
  while ((size = ::read(requests, request.data(), request.size())) > 0 && request[0] == print_this)
    print_to_stderr({&request[1], static_cast<std::size_t>(size - 1)});
  close_standard_streams();
  if (size <= 0 || request[0] != let_go) ::kill(::getpid(), SIGKILL);
  reserve_standard_streams();
  ::close(update);
}

class Parent {
 public:
  Parent(pid_t child, Fd from_child, Fd to_child, Fd signals, int failure_status)
      : child_(child),
        from_child_(std::move(from_child)),
        to_child_(std::move(to_child)),
        signals_(std::move(signals)),
        failure_status_(failure_status) {}

  [[noreturn]] void supervise() {
    std::array<pollfd, 2> sources{{{signals_.get(), POLLIN}, {from_child_.get(), POLLIN}}};
    while (true) {
      // An idle machine should stay so.
      const bool is_calm = !first_signal_ && !updates_.status && was_idle_;
      const int ready = ::poll(sources.data(), sources.size(), is_calm ? 1000 : 250);
      if (sources[1].revents != 0 && !take_status()) sources[1].fd = -1;
      if (sources[0].revents != 0) take_signal();
      if (updates_.status) {
        leave_if_clean_up_is_slow();
      } else if (ready == 0) {
        check_progress();
      }
    }
  }

 private:
  bool take_status() {
    const bool awaited_streams = updates_.awaits_streams;
    if (::read(from_child_.get(), &updates_, sizeof updates_) != sizeof updates_) return false;
    // The signal that ended a run is not one to stop printing its findings.
    if (updates_.awaits_streams != awaited_streams) is_interrupted_since_change_ = false;
    last_status_ = Clock::now();
    return true;
  }

  void take_signal() {
    const StopSignals::Request request = read_signal(signals_.get());
    if (request.signal == SIGCHLD) return end_if_child_has();
    if (!request.from_terminal) ::kill(child_, request.signal);
    if (!first_signal_) first_signal_ = Clock::now();
    is_interrupted_since_change_ = true;
  }

  void end_if_child_has() const {
    int status = 0;
    if (::waitpid(child_, &status, WNOHANG) != child_) return;
    if (WIFEXITED(status)) ::_exit(WEXITSTATUS(status));
    ::prctl(PR_SET_DUMPABLE, 0);  // The child's core is the one to keep.
    std::signal(SIGPIPE, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    ::sigprocmask(SIG_SETMASK, &none, nullptr);
    ::raise(WTERMSIG(status));
    ::_exit(128 + WTERMSIG(status));
  }

  void check_progress() {
    const TaskWait wait = watch_.check(updates_.proc_number);
    was_idle_ = wait.is_interruptible;
    const bool is_expected = updates_.awaits_streams && wait.is_interruptible;
    if (is_overdue(wait.length, is_expected)) give_up();
    const bool was_noted = std::exchange(is_noted_, wait.length >= until_note && !is_expected);
    if (is_noted_ && !was_noted)
      ask(print_this,
          note_text(formatted("waiting {}; Ctrl-C gives up", describe_wait(updates_.proc_number))));
  }

  bool is_overdue(Duration waited, bool is_expected) const {
    if (is_expected) return is_interrupted_since_change_ && waited >= until_leaving_otherwise;
    const auto now = Clock::now();
    if (first_signal_ && waited >= until_leaving_on_signal) return true;
    if (first_signal_ && !updates_.awaits_streams && now - *first_signal_ >= longest_ending) return true;
    return updates_.duration && now - started_ >= *updates_.duration && waited >= until_leaving_otherwise;
  }

  [[noreturn]] void give_up() const {
    const Error error(ErrorKind::failure, "gave up waiting " + describe_wait(updates_.proc_number),
                      formatted("process {} ends by itself once that wait is over", child_));
    ask(print_this, error_text(error));
    if (updates_.workload != 0) ::kill(updates_.workload, SIGTERM);
    leave(let_go_and_die, failure_status_);
  }

  void leave_if_clean_up_is_slow() const {
    if (Clock::now() - last_status_ < longest_clean_up) return;
    ask(print_this, note_text(formatted(
                        "process {} cleans up in the background, as soon as the kernel lets it", child_)));
    leave(let_go, *updates_.status);
  }

  [[noreturn]] void leave(Request request, int status) const {
    constexpr int milliseconds_for_last_words = 1000;
    ask(request);
    pollfd closed{from_child_.get(), POLLHUP};
    if (request == let_go_and_die) closed = {signals_.get(), POLLIN};
    ::poll(&closed, 1, milliseconds_for_last_words);
    if (request == let_go_and_die) ::kill(child_, SIGKILL);
    ::_exit(status);
  }

  void ask(Request request, const std::string& text = {}) const {
    const std::string message = static_cast<char>(request) + text;
    send_message(to_child_.get(), message.data(), message.size());
  }

  pid_t child_;
  Fd from_child_, to_child_, signals_;
  int failure_status_;
  Supervisor::StatusUpdate updates_;
  TaskWatch watch_;
  Clock::time_point started_ = Clock::now(), last_status_;
  std::optional<Clock::time_point> first_signal_;
  bool is_interrupted_since_change_ = false, is_noted_ = false, was_idle_ = false;
};

}  // namespace

Supervisor::Supervisor(int failure_status) {
  sigset_t watched = stop_signal_set(), all, original_mask;
  sigaddset(&watched, SIGCHLD);
  sigfillset(&all);
  Fd signals{::signalfd(-1, &watched, SFD_CLOEXEC)};
  if (!signals) throw errno_error("cannot watch for signals");
  Pipe update, requests;
  std::signal(SIGCHLD, SIG_DFL);  // Were it ignored, a child would leave no status.
  ::sigprocmask(SIG_BLOCK, &watched, &original_mask);

  const pid_t child = ::fork();
  if (child < 0) throw errno_error("cannot fork");
  if (child > 0) {
    update.writer.reset();
    requests.reader.reset();
    ::fcntl(requests.writer.get(), F_SETFL, O_DIRECT | O_NONBLOCK);
    std::signal(SIGPIPE, SIG_IGN);
    Parent(child, std::move(update.reader), std::move(requests.writer), std::move(signals), failure_status)
        .supervise();
  }
  to_parent_ = update.writer.release();
  grow_descriptor_table();
  ::sigprocmask(SIG_SETMASK, &all, nullptr);
  std::thread(serve_parent, requests.reader.release(), to_parent_).detach();
  ::sigprocmask(SIG_SETMASK, &original_mask, nullptr);

  std::array<char, 16> number{};
  if (::readlink("/proc/self", number.data(), number.size() - 1) > 0)
    updates_.proc_number = parse_unsigned(number.data()).value_or(0);
  send_status();
}

// Exiting would close them only after every thread has ended.
Supervisor::~Supervisor() { close_standard_streams(); }

void Supervisor::expect_progress(std::optional<Duration> duration) {
  updates_.awaits_streams = false;
  updates_.duration = duration;
  send_status();
}

void Supervisor::expect_to_await_streams() {
  updates_.awaits_streams = true;
  send_status();
}

void Supervisor::add_workload(pid_t pid) {
  updates_.workload = pid;
  send_status();
}

void Supervisor::finish(int status) {
  updates_.status = status;
  send_status();
}

void Supervisor::send_status() const { send_message(to_parent_, &updates_, sizeof updates_); }

}  // namespace lockfilter::cli
