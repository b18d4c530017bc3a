#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.hpp"
#include "profile/unwind/eh_frame.hpp"
#include "profile/unwind/sframe.hpp"

namespace lockfilter::unwind {

/// A file that processes run code from. It stays open, so deleting or renaming it changes nothing.
/// Its tables are read when first needed: read, not mapped, since truncating a mapped file would kill us.
class Binary {
 public:
  /// `serial` tells it from every other Binary that one Unwinder meets. A file that is not x86-64 ELF
  /// has no build ID and no rules.
  Binary(Fd file, std::string path, std::uint32_t serial);

  int fd() const { return file_.get(); }
  const std::string& path() const { return path_; }
  std::uint32_t serial() const { return serial_; }
  std::uint64_t size() const { return opened_as_.st_size; }
  /// Raw bytes. Empty if it has none.
  const std::string& build_id() const { return build_id_; }
  /// Whether it has been written to since it was opened.
  bool overwritten() const;

  // Code is identified by its offset in the file, which is the same in every process.
  std::optional<FrameRule> sframe_rule(std::uint64_t offset);
  std::optional<FrameRule> eh_frame_rule(std::uint64_t offset);
  /// For code that linkers and C libraries write without a table: PLTs and the entry point.
  std::optional<FrameRule> conventional_rule(std::uint64_t offset) const;
  std::optional<Recovery> recovery(std::uint64_t offset, std::uint8_t register_number);

  /// Why a table went unused, once.
  std::string take_warning() { return std::exchange(warning_, {}); }

 private:
  struct Segment {
    std::uint64_t offset = 0, size = 0, address = 0;

    bool contains(std::uint64_t file_offset) const { return file_offset - offset < size; }
  };

  std::optional<Segment> find_section(std::string_view name) const;
  std::optional<std::uint64_t> address_of(std::uint64_t offset) const;
  void read_sframe();
  const EhFrame& eh_frame();

  Fd file_;
  std::string path_;
  std::uint32_t serial_;
  struct stat opened_as_ {};
  std::unique_ptr<Elf, int (*)(Elf*)> elf_;
  std::string build_id_;
  std::vector<Segment> code_;
  std::uint64_t entry_ = 0;
  Segment plt_, plt_sec_, plt_got_;
  std::optional<Segment> unread_sframe_;
  std::optional<SFrame> sframe_;
  std::optional<EhFrame> eh_frame_;
  std::string warning_;
};

}  // namespace lockfilter::unwind
