#include "cli/workload.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <tuple>

#include "base/errors.hpp"
#include "base/process.hpp"
#include "base/vectors.hpp"
#include "cli/supervisor.hpp"

namespace lockfilter::cli {
namespace {

[[noreturn]] void execute_when_told(const std::vector<std::string>& command, int channel) {
  auto argv = transformed(command, [](const std::string& word) { return const_cast<char*>(word.c_str()); });
  argv.push_back(nullptr);

  char go = 0;
  if (TEMP_FAILURE_RETRY(::read(channel, &go, 1)) == 1) {
    ::execvp(argv[0], argv.data());
    const int code = errno;
    ::send(channel, &code, sizeof code, MSG_NOSIGNAL);
  }
  ::_exit(127);
}

}  // namespace

Workload::Workload(const std::vector<std::string>& command, const StopSignals& signals,
                   Supervisor& supervisor, const std::function<void()>& prepare)
    : name_(command.at(0)) {
  Fd child_end;
  std::tie(channel_, child_end) = open_socket_pair();
  pid_ = ::fork();
  if (pid_ < 0) throw errno_error("cannot start {}", name_);
  if (pid_ == 0) {
    channel_.reset();
    ::sigprocmask(SIG_SETMASK, &signals.original_mask(), nullptr);
    if (prepare) prepare();
    execute_when_told(command, child_end.get());
  }
  child_end.reset();
  pidfd_ = open_process(pid_);
  supervisor.add_workload(pid_);
}

Workload::~Workload() {
  if (status_) return;
  ::kill(pid_, SIGTERM);
  // In short steps, so that the supervisor does not take us for stuck.
  const auto ends_within = [this](int seconds) {
    pollfd ended{pidfd_.get(), POLLIN};
    return ::poll(&ended, 1, 1000 * seconds) == 1;
  };
  if (!ends_within(2)) ::kill(pid_, SIGKILL);
  if (ends_within(1)) wait();  // Else it is stuck in the kernel.
}

void Workload::start() {
  const char go = 1;
  ::send(channel_.get(), &go, 1, MSG_NOSIGNAL);
  int code = 0;
  const bool failed = TEMP_FAILURE_RETRY(::read(channel_.get(), &code, sizeof code)) == sizeof code;
  channel_.reset();
  if (failed) throw system_error(code, "cannot run " + name_);
}

void Workload::forward(StopSignals::Request request) const {
  if (!request.from_terminal && !status_) ::kill(pid_, request.signal);
}

int Workload::wait() {
  if (!status_) {
    int status = 0;
    TEMP_FAILURE_RETRY(::waitpid(pid_, &status, 0));
    status_ = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
  }
  return *status_;
}

}  // namespace lockfilter::cli
