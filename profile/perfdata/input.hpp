#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "profile/perfdata/format.hpp"

struct ZSTD_DCtx_s;

namespace lockfilter::perfdata {

/// Buffered reading of a file or a pipe, in constant memory.
class Input {
 public:
  /// `start` is the few bytes, if any, that have been read from `fd` already.
  Input(int fd, std::string name, std::string_view start = {});

  /// The next `size` bytes, or fewer at the end. Valid until the next call.
  std::string_view peek(std::size_t size);
  /// False if the input ends first.
  bool skip(std::uint64_t size);
  std::uint64_t position() const { return position_; }

  bool is_file() const { return file_size_.has_value(); }
  /// Nothing if the file ends first. Leaves position() as it is.
  std::optional<std::string> read_section(Section section) const;

 private:
  int fd_;
  std::string name_;
  std::optional<std::uint64_t> file_size_;
  std::string buffer_;
  std::string_view unread_;
  std::uint64_t position_ = 0;
};

/// The records inside those of `perf record -z`: one zstd stream, cut at any byte.
class Decompressor {
 public:
  Decompressor();

  /// `compressed` must live until next() has returned nothing.
  void feed(std::string_view compressed) { compressed_ = compressed; }
  /// The next whole record, if there is one. Valid until the next call.
  std::string_view next();
  bool holds_part_of_a_record() const { return consumed_ < plain_.size(); }

 private:
  bool inflate_more();

  std::unique_ptr<ZSTD_DCtx_s, std::size_t (*)(ZSTD_DCtx_s*)> stream_;
  std::string_view compressed_;
  std::string plain_;
  std::size_t consumed_ = 0;
};

/// The header that starts `bytes`. Throws Malformed if no record can have it.
perf_event_header checked_header(std::string_view bytes);

}  // namespace lockfilter::perfdata
