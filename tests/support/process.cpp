#include "tests/support/process.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdio>
#include <thread>

#include "base/errors.hpp"
#include "base/file.hpp"
#include "base/process.hpp"

namespace lockfilter::test {
namespace {

int execute(const Words& command) {
  std::vector<char*> argv(command.size() + 1);
  for (std::size_t i = 0; i < command.size(); ++i) argv[i] = const_cast<char*>(command[i].c_str());
  ::execvp(argv[0], argv.data());
  std::perror(argv[0]);
  return 127;
}

Fd capture_file() {
  Fd fd{::memfd_create("output", MFD_CLOEXEC)};
  if (!fd || ::fcntl(fd.get(), F_SETFL, O_APPEND) != 0) throw errno_error("cannot capture output");
  return fd;
}

std::string captured(const Fd& fd) { return read_file(formatted("/proc/self/fd/{}", fd.get())); }

}  // namespace

std::ostream& operator<<(std::ostream& stream, const Outcome& outcome) {
  return stream << "status " << outcome.status << "\nstdout:\n" << outcome.out << "stderr:\n" << outcome.err;
}

Process::Process(const Words& command) : Process([&command] { return execute(command); }) {}

Process::Process(const std::function<int()>& body) : out_(capture_file()), err_(capture_file()) {
  std::fflush(nullptr);
  pid_ = ::fork();
  if (pid_ < 0) throw errno_error("cannot fork");
  if (pid_ > 0) return;
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::dup2(out_.get(), STDOUT_FILENO);
  ::dup2(err_.get(), STDERR_FILENO);
  int status = 126;
  try {
    status = body();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
  }
  std::fflush(nullptr);
  ::_exit(status);
}

Process::~Process() {
  if (pid_ <= 0) return;
  signal(SIGKILL);
  ::waitpid(pid_, nullptr, 0);
}

void Process::signal(int number) const {
  if (pid_ > 0) ::kill(pid_, number);
}

std::string Process::out() const { return captured(out_); }
std::string Process::err() const { return captured(err_); }

bool Process::has_ended() const {
  siginfo_t info{};
  return ::waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0;
}

bool Process::await_err(const std::string& text) const {
  const auto has_said_it = [&] { return err().find(text) != std::string::npos; };
  eventually([&] { return has_said_it() || has_ended(); });
  return has_said_it();
}

Outcome Process::wait() {
  int status = 0;
  if (pid_ <= 0 || TEMP_FAILURE_RETRY(::waitpid(pid_, &status, 0)) < 0) throw errno_error("cannot wait");
  pid_ = -1;
  return {WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status), out(), err()};
}

Outcome run(const Words& command) { return Process(command).wait(); }

std::string must_run(const Words& command) {
  const Outcome outcome = run(command);
  if (outcome.status != 0)
    throw Error(ErrorKind::failure, formatted("{}: {}{}", join(command, " "), outcome.out, outcome.err));
  return outcome.out;
}

Outcome run_lockfilter(Words arguments) {
  arguments.insert(arguments.begin(), lockfilter_path);
  return run(arguments);
}

void write_setting(const std::string& path, std::string_view value) {
  write_all(Fd{::open(path.c_str(), O_WRONLY | O_CLOEXEC)}.get(), value, path);
}

void load_module(const std::string& name, const std::string& parameters) {
  const std::string script = R"script(
    load() {
      local file other
      [ ! -e "/sys/module/${1//-/_}" ] || return 0
      file=$(echo "$GUEST_KERNEL"/modules/{crypto,lib,lib/{crc,crypto,zstd,raid6,raid/xor,raid/raid6},fs,fs/{"$1",overlayfs,nfs,nfs_common,netfs,fscache},net/{sunrpc,sunrpc/auth_gss,dns_resolver},drivers/{block,block/"$1",md,net}}/"$1".ko* | tr ' ' '\n' | grep -vF '*' | sort -u)
      [ -n "$file" ] || return 0 # It is built in.
      for other in $(modinfo -F depends "$file" | tr , ' '); do load "$other"; done
      insmod "$file" $2
    }
    load "$0" "$1")script";
  must_run({"bash", "-c", script, name, parameters});
}

std::uint64_t switches_of(pid_t tid, std::string_view kind) {
  return parse_unsigned(
             status_value(formatted("/proc/{}", tid), formatted("{}_ctxt_switches", kind)).value_or(""))
      .value_or(0);
}

bool eventually(const std::function<bool()>& condition, std::chrono::seconds timeout) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds{20});
  }
  return true;
}

}  // namespace lockfilter::test
