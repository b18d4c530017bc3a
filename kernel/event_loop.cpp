#include "kernel/event_loop.hpp"

#include <poll.h>

#include "base/errors.hpp"
#include "base/vectors.hpp"

namespace lockfilter::kernel {

std::set<int> await_readable(const std::vector<int>& fds, std::chrono::milliseconds timeout) {
  std::vector<pollfd> sources = transformed(fds, [](int fd) { return pollfd{fd, POLLIN}; });
  if (::poll(sources.data(), sources.size(), static_cast<int>(timeout.count())) < 0 && errno != EINTR)
    throw errno_error("cannot wait");
  std::set<int> readable;
  for (const pollfd& source : sources) {
    if (source.revents != 0) readable.insert(source.fd);
  }
  return readable;
}

}  // namespace lockfilter::kernel
