#pragma once

#include <err.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <array>

#include "base/fd.hpp"

namespace lockfilter {

/// A pipe whose mutex can be held for as long as one likes, by splicing it into a full socket.
class Clog {
 public:
  /// Keeps only the read end, since thousands of these have to fit the limit on open files.
  Clog() {
    std::array<int, 2> ends{};
    if (::pipe(ends.data()) != 0 || ::write(ends[1], "x", 1) != 1) ::err(1, "cannot fill a pipe");
    ::close(ends[1]);
    pipe_ = ends[0];
  }

  /// For ever if `microseconds` is 0.
  void hold(long microseconds) const {
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()) != 0) ::err(1, "cannot make a socket");
    const Fd near{ends[0]}, far{ends[1]};
    const int smallest = 1;
    const timeval patience{microseconds / 1'000'000, microseconds % 1'000'000};
    ::setsockopt(near.get(), SOL_SOCKET, SO_SNDBUF, &smallest, sizeof smallest);
    ::setsockopt(near.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    while (::send(near.get(), "x", 1, MSG_DONTWAIT) == 1) continue;
    ::splice(pipe_, nullptr, near.get(), nullptr, 1, 0);
  }

  void touch() const {
    int unread = 0;
    ::ioctl(pipe_, FIONREAD, &unread);
    ::usleep(1000);
  }

 private:
  int pipe_ = -1;
};

}  // namespace lockfilter
