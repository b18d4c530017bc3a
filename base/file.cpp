#include "base/file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "base/errors.hpp"

namespace lockfilter {

std::string read_rest(int fd, std::string_view what) {
  constexpr std::size_t limit = 256 << 20;
  struct stat status {};
  if (::fstat(fd, &status) != 0 || static_cast<std::size_t>(status.st_size) <= limit) {
    std::string content = read_at_most(fd, limit, what);
    if (content.size() < limit || read_at_most(fd, 1, what).empty()) return content;
  }
  throw usage_error(formatted("{} is larger than the limit of {} MiB", what, limit >> 20));
}

Fd open_for_reading(const std::string& path) {
  Fd fd = try_open(path);
  if (!fd) throw errno_error("cannot open {}", path);
  return fd;
}

Fd try_open(const std::string& path, int flags) {
  Fd fd{::open(path.c_str(), O_RDONLY | O_CLOEXEC | flags)};
  if (!fd && (errno == EMFILE || errno == ENFILE)) throw errno_error("cannot open {}", path);
  return fd;
}

std::string read_file(const std::string& path) { return read_rest(open_for_reading(path).get(), path); }

std::optional<std::string> try_read_file(const std::string& path) {
  const Fd fd = try_open(path);
  if (!fd) return std::nullopt;
  try {
    return read_rest(fd.get(), path);
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::string read_at_most(int fd, std::size_t size, std::string_view what) {
  std::string content;
  if (struct stat status{}; ::fstat(fd, &status) == 0)
    content.reserve(std::min<std::size_t>(status.st_size, size));
  std::array<char, 1 << 16> chunk;
  while (content.size() < size) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(::read(fd, chunk.data(), std::min(chunk.size(), size - content.size())));
    if (count < 0) throw errno_error("cannot read {}", what);
    if (count == 0) break;
    content.append(chunk.data(), count);
  }
  return content;
}

void write_all(int fd, std::string_view bytes, std::string_view what) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(::write(fd, bytes.data(), bytes.size()));
    if (count < 0) throw errno_error("cannot write {}", what);
    bytes.remove_prefix(count);
  }
}

}  // namespace lockfilter
