#pragma once

#include <sys/stat.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/fd.hpp"
#include "profile/unwind/eh_frame.hpp"

namespace lockfilter::unwind {

/// An open program or library, and what its headers say. Reading or closing it can wait for ever, since any
/// user can run code from a file system of their own. It is read, not mapped: truncating a mapped file would
/// kill us.
class BinaryFile {
 public:
  struct Segment {
    std::uint64_t offset = 0, size = 0, address = 0;

    bool contains(std::uint64_t file_offset) const { return file_offset - offset < size; }
  };

  /// A file that is not 64-bit ELF for this processor has no segments.
  struct Layout {
    std::string build_id;  ///< Raw bytes, and as many of them as a recording holds. Empty if it has none.
    std::vector<Segment> code;
    std::uint64_t entry = 0;
    Segment plt, plt_sec, plt_got;
    std::optional<Segment> sframe;
    bool is_too_large = false;  ///< If so, there is nothing else.
  };

  /// For any one table that we would read into memory.
  static constexpr std::uint64_t largest_table = 256 << 20;

  explicit BinaryFile(Fd file);

  int fd() const { return file_.get(); }
  std::uint64_t size() const { return opened_as_.stx_size; }
  const Layout& layout() const { return layout_; }
  /// Whether it has been written to since it was opened. This asks no file server.
  bool overwritten() const;

  /// Throws Error.
  std::string read(const Segment& segment) const;
  /// The result must not outlive this.
  EhFrame read_eh_frame() const { return EhFrame(elf_.get()); }

 private:
  bool tables_fit() const;
  std::optional<Segment> find_section(std::string_view name) const;

  Fd file_;
  struct statx opened_as_ {};
  std::unique_ptr<Elf, int (*)(Elf*)> elf_;
  Layout layout_;
};

/// Where the one of `segments` that contains that offset in the file puts it.
std::optional<std::uint64_t> address_in(const std::vector<BinaryFile::Segment>& segments,
                                        std::uint64_t offset);

}  // namespace lockfilter::unwind
