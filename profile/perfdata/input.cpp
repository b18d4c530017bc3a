#include "profile/perfdata/input.hpp"

#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include <algorithm>
#include <utility>

#include "base/errors.hpp"
#include "profile/perfdata/bytes.hpp"

namespace lockfilter::perfdata {
namespace {
constexpr std::size_t chunk_size = 256 << 10;
}

perf_event_header checked_header(std::string_view bytes) {
  const auto header = Cursor(bytes).get<perf_event_header>();
  if (header.size < sizeof header || header.type == 0 || header.type >= record_type_limit) {
    throw Malformed(formatted("no record has type {} and size {}", header.type, header.size));
  }
  return header;
}

Input::Input(int fd, std::string name, std::string_view start)
    : fd_(fd), name_(std::move(name)), buffer_(chunk_size, '\0') {
  unread_ = {buffer_.data(), start.copy(buffer_.data(), buffer_.size())};
  struct stat status {};
  if (::fstat(fd, &status) == 0 && S_ISREG(status.st_mode)) file_size_ = status.st_size;
}

std::string_view Input::peek(std::size_t size) {
  while (unread_.size() < size) {
    const std::size_t held = unread_.size();
    if (held > 0) std::memmove(buffer_.data(), unread_.data(), held);
    const ssize_t count = TEMP_FAILURE_RETRY(::read(fd_, buffer_.data() + held, buffer_.size() - held));
    if (count < 0) throw errno_error("cannot read {}", name_);
    unread_ = {buffer_.data(), held + count};
    if (count == 0) break;
  }
  return unread_.substr(0, size);
}

bool Input::skip(std::uint64_t size) {
  while (size > 0) {
    const std::size_t step = peek(std::min(size, chunk_size)).size();
    if (step == 0) return false;
    unread_.remove_prefix(step);
    position_ += step;
    size -= step;
  }
  return true;
}

std::optional<std::string> Input::read_section(Section section) const {
  const std::uint64_t end = file_size_.value_or(0);
  if (section.offset > end || section.size > end - section.offset) return std::nullopt;
  constexpr std::uint64_t limit = 256 << 20;
  if (section.size > limit) throw Malformed(formatted("a part of the header claims {} bytes", section.size));
  std::string bytes(section.size, '\0');
  const ssize_t count = TEMP_FAILURE_RETRY(::pread(fd_, bytes.data(), bytes.size(), section.offset));
  if (count < 0) throw errno_error("cannot read {}", name_);
  if (static_cast<std::size_t>(count) < bytes.size()) return std::nullopt;
  return bytes;
}

Decompressor::Decompressor() : stream_(ZSTD_createDCtx(), ZSTD_freeDCtx) {
  if (!stream_) throw std::bad_alloc();
}

std::string_view Decompressor::next() {
  do {
    const std::string_view rest = std::string_view(plain_).substr(consumed_);
    if (rest.size() < sizeof(perf_event_header)) continue;
    if (const std::size_t size = checked_header(rest).size; size <= rest.size()) {
      consumed_ += size;
      return rest.substr(0, size);
    }
  } while (inflate_more());
  return {};
}

bool Decompressor::inflate_more() {
  plain_.erase(0, std::exchange(consumed_, 0));
  const std::size_t held = plain_.size();
  plain_.resize(held + chunk_size);
  ZSTD_inBuffer in{compressed_.data(), compressed_.size(), 0};
  ZSTD_outBuffer out{plain_.data(), plain_.size(), held};
  const std::size_t result = ZSTD_decompressStream(stream_.get(), &out, &in);
  if (ZSTD_isError(result) != 0)
    throw Malformed(formatted("cannot decompress: {}", ZSTD_getErrorName(result)));
  plain_.resize(out.pos);
  compressed_.remove_prefix(in.pos);
  return out.pos > held || !compressed_.empty();
}

}  // namespace lockfilter::perfdata
