#include "cli/preload.hpp"

#include <fcntl.h>
#include <gelf.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <array>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <tuple>

#include "base/errors.hpp"
#include "base/file.hpp"
#include "base/process.hpp"

asm(".pushsection .rodata\n"
    "lockfilter_shim_begin: .incbin \"" LOCKFILTER_SHIM
    "\"\n"
    "lockfilter_shim_end:\n"
    ".popsection");
extern "C" __attribute__((visibility("hidden"))) const char lockfilter_shim_begin[], lockfilter_shim_end[];

namespace lockfilter::cli {
namespace {

std::string find_in_path(const std::string& program) {
  const char* folders = std::getenv("PATH");
  if (program.find('/') != std::string::npos || folders == nullptr) return program;
  for (const std::string_view folder : split(folders, ':')) {
    if (std::string path = formatted("{}/{}", folder, program); ::access(path.c_str(), X_OK) == 0)
      return path;
  }
  return program;
}

bool is_statically_linked(const std::string& path) {
  const Fd file = try_open(path);
  elf_version(EV_CURRENT);
  const std::unique_ptr<Elf, int (*)(Elf*)> elf{elf_begin(file.get(), ELF_C_READ, nullptr), elf_end};
  if (!elf || elf_kind(elf.get()) != ELF_K_ELF) return false;
  GElf_Phdr segment{};
  for (int i = 0; gelf_getphdr(elf.get(), i, &segment) != nullptr; ++i) {
    if (segment.p_type == PT_INTERP) return false;
  }
  return true;
}

void check_preloadable(const std::string& path) {
  const auto refuse = [&path](std::string_view fault) {
    throw usage_error(formatted("{} {}, so its events cannot be caught as it opens them", path, fault),
                      "start it yourself and use lockfilter attach, or use lockfilter record");
  };
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) return;  // Running it will say why.
  if ((status.st_mode & (S_ISUID | S_ISGID)) != 0) refuse("is setuid or setgid");
  if (::getuid() != 0 && ::getxattr(path.c_str(), "security.capability", nullptr, 0) > 0)
    refuse("has file capabilities");
  if (is_statically_linked(path)) refuse("is statically linked");
}

}  // namespace

Preload::Preload(const std::string& program) : library_(::memfd_create("lockfilter-shim", MFD_CLOEXEC)) {
  check_preloadable(find_in_path(program));
  if (!library_) throw errno_error("cannot prepare to run {}", program);
  std::tie(ours_, theirs_) = open_socket_pair();
  const int on = 1;
  ::setsockopt(ours_.get(), SOL_SOCKET, SO_PASSCRED, &on, sizeof on);
  write_all(library_.get(), {lockfilter_shim_begin, lockfilter_shim_end}, "the shim");
}

void Preload::install() const {
  // Above the descriptors that a wrapper script might redirect.
  const auto inheritable = [](const Fd& fd) {
    const int high = ::fcntl(fd.get(), F_DUPFD, 100);
    return high >= 0 ? high : ::dup(fd.get());
  };
  const int library = inheritable(library_);
  const char* others = std::getenv("LD_PRELOAD");
  ::setenv("LD_PRELOAD",
           formatted("{}{}{}", SHIM_PATH_PREFIX, library, others ? formatted(":{}", others) : "").c_str(), 1);
  ::setenv(SHIM_VARIABLE, formatted("{},{}", inheritable(theirs_), library).c_str(), 1);
}

Preload::Request Preload::receive() const {
  Request request;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(ucred)) + CMSG_SPACE(2 * sizeof(int))> control{};
  iovec data{&request.attr, sizeof request.attr};
  msghdr message{
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
  if (TEMP_FAILURE_RETRY(::recvmsg(ours_.get(), &message, MSG_CMSG_CLOEXEC)) < 0)
    throw errno_error("cannot receive an event");
  if ((message.msg_flags & MSG_CTRUNC) != 0) throw system_error(EMFILE, "cannot receive an event");
  for (cmsghdr* header = CMSG_FIRSTHDR(&message); header != nullptr; header = CMSG_NXTHDR(&message, header)) {
    std::array<int, 2> numbers{-1, -1};
    std::memcpy(numbers.data(), CMSG_DATA(header), std::min(sizeof numbers, header->cmsg_len - CMSG_LEN(0)));
    if (header->cmsg_type == SCM_CREDENTIALS) {
      request.sender = numbers[0];
    } else {
      request.reply.reset(numbers[0]);
      request.event.reset(numbers[1]);
    }
  }
  return request;
}

void Preload::Request::answer(shim_answer answer) const {
  shim_reply message{answer};
  std::memcpy(message.attributes, &attr, sizeof message.attributes);
  ::send(reply.get(), &message, sizeof message, MSG_NOSIGNAL);
}

}  // namespace lockfilter::cli
