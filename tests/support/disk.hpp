#pragma once

#include <string>

#include "tests/support/scratch.hpp"

namespace lockfilter::test {

/// In a guest, a new file system on a disk in memory, mounted for as long as this lives.
class Disk {
 public:
  /// `type` is "ext4", "xfs" or "btrfs". Each request to the disk takes `delay_ms`.
  explicit Disk(const std::string& type, int delay_ms = 0, const std::string& mount_options = "rw");
  Disk(const Disk&) = delete;
  Disk& operator=(const Disk&) = delete;
  ~Disk();  // NOLINT(*exception-escape): a test that cannot start a shell may as well end.

  /// With no name, the mount point.
  std::string path(const std::string& name = "") const {
    return scratch_.path("disk") + (name.empty() ? "" : "/" + name);
  }
  /// As the kernel names it: "dm-0".
  const std::string& device() const { return device_; }
  void set_delay(int delay_ms) const;
  /// It takes no requests until it is resumed. Its file system is not frozen.
  void suspend() const;
  void resume() const;

 private:
  std::string table(int delay_ms) const;

  Scratch scratch_;
  std::string name_, loop_, device_;
};

}  // namespace lockfilter::test
