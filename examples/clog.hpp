#pragma once

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <array>
#include <cstdlib>

#include "base/fd.hpp"

namespace lockfilter {

/// A pipe whose mutex can be held for as long as one likes, by splicing it into a full socket.
class Clog {
 public:
  Clog() {
    if (::pipe(pipe_.data()) != 0 || ::write(pipe_[1], "x", 1) != 1) std::abort();
  }

  /// For ever if `microseconds` is 0.
  void hold(long microseconds) const {
    std::array<int, 2> ends{};
    ::socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data());
    const Fd near{ends[0]}, far{ends[1]};
    const int smallest = 1;
    const timeval patience{microseconds / 1'000'000, microseconds % 1'000'000};
    ::setsockopt(near.get(), SOL_SOCKET, SO_SNDBUF, &smallest, sizeof smallest);
    ::setsockopt(near.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    while (::send(near.get(), "x", 1, MSG_DONTWAIT) == 1) continue;
    ::splice(pipe_[0], nullptr, near.get(), nullptr, 1, 0);
  }

  void touch() const {
    int unread = 0;
    ::ioctl(pipe_[0], FIONREAD, &unread);
    ::usleep(1000);
  }

 private:
  std::array<int, 2> pipe_{};
};

}  // namespace lockfilter
