#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/helper_thread.hpp"
#include "profile/unwind/binary_file.hpp"
#include "profile/unwind/sframe.hpp"

namespace lockfilter::unwind {

/// A file that processes run code from, and the rules for unwinding it. It stays open, so deleting or
/// renaming it changes nothing. Its tables are read when first needed, by `reader`.
class Binary {
 public:
  /// `serial` tells it from every other Binary that one Unwinder meets.
  Binary(std::shared_ptr<const BinaryFile> file, std::string path, std::uint32_t serial,
         std::shared_ptr<HelperThread> reader);
  /// For a file that is known to answer.
  Binary(Fd file, std::string path, std::uint32_t serial);
  Binary(const Binary&) = delete;
  Binary& operator=(const Binary&) = delete;
  ~Binary();

  const std::shared_ptr<const BinaryFile>& file() const { return file_; }
  const std::string& path() const { return path_; }
  std::uint32_t serial() const { return serial_; }
  const std::string& build_id() const { return file_->layout().build_id; }
  bool overwritten() const { return file_->overwritten(); }

  // Code is identified by its offset in the file, which is the same in every process.
  std::optional<FrameRule> sframe_rule(std::uint64_t offset);
  std::optional<FrameRule> eh_frame_rule(std::uint64_t offset);
  /// For code that linkers and C libraries write without a table: PLTs and the entry point.
  std::optional<FrameRule> conventional_rule(std::uint64_t offset) const;
  std::optional<Recovery> recovery(std::uint64_t offset, std::uint8_t register_number);

  /// Why a table went unused, once.
  std::string take_warning() { return std::exchange(warning_, {}); }

 private:
  std::optional<std::uint64_t> address_of(std::uint64_t offset) const {
    return address_in(file_->layout().code, offset);
  }
  /// Nothing, and a warning, if the file has changed or does not answer.
  template <class Read>
  std::optional<std::invoke_result_t<Read>> read_table(Read read);
  void read_sframe();
  const EhFrame& eh_frame();

  std::shared_ptr<const BinaryFile> file_;
  std::string path_;
  std::uint32_t serial_;
  std::shared_ptr<HelperThread> reader_;
  bool has_read_sframe_ = false, is_stuck_ = false;
  std::optional<SFrame> sframe_;
  std::optional<EhFrame> eh_frame_;
  std::string warning_;
};

}  // namespace lockfilter::unwind
