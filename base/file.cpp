#include "base/file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <array>

#include "base/system_error.hpp"

namespace lockfilter {
namespace {

std::string read_rest(const Fd& fd, const std::string& path) {
  const auto check_size = [&path](std::size_t size) {
    constexpr std::size_t mebibytes = 256;
    if (size > mebibytes << 20)
      throw Error(ErrorKind::usage, concat(path, " is larger than the limit of ", mebibytes, " MiB"));
  };
  std::string content;
  if (struct stat status{}; ::fstat(fd.get(), &status) == 0) {
    check_size(status.st_size);
    content.reserve(status.st_size);
  }
  std::array<char, 1 << 16> chunk;
  while (const ssize_t count = TEMP_FAILURE_RETRY(::read(fd.get(), chunk.data(), chunk.size()))) {
    if (count < 0) throw errno_error("cannot read ", path);
    check_size(content.size() + count);
    content.append(chunk.data(), count);
  }
  return content;
}

}  // namespace

Fd open_for_reading(const std::string& path) {
  Fd fd = try_open(path);
  if (!fd) throw errno_error("cannot open ", path);
  return fd;
}

Fd try_open(const std::string& path, int flags) {
  Fd fd{::open(path.c_str(), O_RDONLY | O_CLOEXEC | flags)};
  if (!fd && (errno == EMFILE || errno == ENFILE)) throw errno_error("cannot open ", path);
  return fd;
}

std::string read_file(const std::string& path) { return read_rest(open_for_reading(path), path); }

std::optional<std::string> try_read_file(const std::string& path) {
  const Fd fd = try_open(path);
  if (!fd) return std::nullopt;
  try {
    return read_rest(fd, path);
  } catch (const Error&) {
    return std::nullopt;
  }
}

void write_all(int fd, std::string_view bytes, std::string_view what) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(::write(fd, bytes.data(), bytes.size()));
    if (count < 0) throw errno_error("cannot write ", what);
    bytes.remove_prefix(count);
  }
}

}  // namespace lockfilter
