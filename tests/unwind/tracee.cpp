#include "tests/unwind/tracee.hpp"

#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdio>
#include <thread>

#include "base/errors.hpp"
#include "base/file.hpp"

namespace lockfilter::test {

Tracee::Tracee(const std::vector<std::string>& command) : pid_(::fork()) {
  if (pid_ < 0) throw errno_error("cannot fork");
  if (pid_ == 0) {
    std::vector<char*> arguments(command.size() + 1);
    for (std::size_t i = 0; i < command.size(); ++i) arguments[i] = const_cast<char*>(command[i].c_str());
    if (::ptrace(PTRACE_TRACEME, 0, nullptr, nullptr) == 0) ::execv(arguments[0], arguments.data());
    ::_exit(127);
  }
  wait();
  ::ptrace(PTRACE_SETOPTIONS, pid_, nullptr, PTRACE_O_EXITKILL | PTRACE_O_TRACEEXIT);
}

Tracee::~Tracee() {
  ::kill(pid_, SIGKILL);
  int status = 0;
  do {
    ::ptrace(PTRACE_CONT, pid_, nullptr, 0);
  } while (::waitpid(pid_, &status, 0) == pid_ && WIFSTOPPED(status));
}

bool Tracee::wait() {
  int status = 0;
  if (::waitpid(pid_, &status, 0) != pid_ || !WIFSTOPPED(status)) {
    throw Error(ErrorKind::failure, "the child cannot be started or traced");
  }
  const int number = WSTOPSIG(status);
  pending_signal_ = number == SIGTRAP || number == SIGSTOP ? 0 : number;
  return status >> 16 != PTRACE_EVENT_EXIT;
}

bool Tracee::run_to_breakpoint() {
  ::ptrace(PTRACE_CONT, pid_, nullptr, pending_signal_);
  return wait();
}

bool Tracee::step() {
  ::ptrace(PTRACE_SINGLESTEP, pid_, nullptr, pending_signal_);
  return wait();
}

bool Tracee::run_for(std::chrono::microseconds time) {
  ::ptrace(PTRACE_CONT, pid_, nullptr, pending_signal_);
  std::this_thread::sleep_for(time);
  ::kill(pid_, SIGSTOP);
  return wait();
}

Capture Tracee::capture() const {
  user_regs_struct r{};
  if (::ptrace(PTRACE_GETREGS, pid_, nullptr, &r) != 0)
    throw errno_error("cannot read the child's registers");
  static std::array<char, 1 << 16> buffer;
  const iovec ours{buffer.data(), buffer.size()};
  const iovec theirs{reinterpret_cast<void*>(r.rsp - Capture::red_zone), buffer.size()};
  const ssize_t size = ::process_vm_readv(pid_, &ours, 1, &theirs, 1, 0);
  if (size < 0) throw errno_error("cannot read the child's stack");
  return {{r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9, r.r10, r.r11, r.r12, r.r13,
           r.r14, r.r15, r.rip},
          std::string(buffer.data(), size)};
}

std::vector<LoadedCode> Tracee::code(unwind::Binaries& binaries) const {
  std::vector<LoadedCode> code;
  std::map<std::uint64_t, std::uint64_t> load_addresses;
  for_each_mapping(pid_, [&](const perfdata::Mmap& mapped, bool executable) {
    const std::uint64_t first = load_addresses.try_emplace(mapped.inode, mapped.start).first->second;
    if (!executable) return;
    code.push_back({{mapped.start, mapped.start + mapped.size, mapped.file_offset, binaries.find(mapped)},
                    mapped.inode == 0 ? mapped.start : first});
  });
  return code;
}

unwind::AddressSpace address_space_of(const std::vector<LoadedCode>& code) {
  unwind::AddressSpace space;
  for (const LoadedCode& piece : code) space.map(piece.region);
  return space;
}

void for_each_mapping(pid_t pid, const std::function<void(const perfdata::Mmap&, bool)>& visit) {
  const std::string maps = read_file(formatted("/proc/{}/maps", pid));
  for (const std::string_view line : split(maps, '\n')) {
    perfdata::Mmap mapped{.pid = pid};
    std::array<char, 5> rights{};
    std::uint64_t end = 0;
    int path = 0;
    std::sscanf(std::string(line).c_str(), "%lx-%lx %4s %lx %x:%x %lu %n", &mapped.start, &end, rights.data(),
                &mapped.file_offset, &mapped.device_major, &mapped.device_minor, &mapped.inode, &path);
    mapped.size = end - mapped.start;
    mapped.path = line.substr(path);
    visit(mapped, rights[2] == 'x');
  }
}

}  // namespace lockfilter::test
