#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <string_view>

#include "profile/perfdata/records.hpp"
#include "profile/unwind/binary.hpp"

namespace lockfilter::unwind {

/// Opens each mapped file once, however many processes map it and wherever they see it.
class Binaries {
 public:
  /// It keeps about `spare` files open that nobody else holds, for the next process that maps them.
  explicit Binaries(std::size_t spare = 128) : spare_(spare), purge_at_(spare) {}

  /// Null for anonymous memory, and for a file that has gone, does not answer, or that we may not read.
  std::shared_ptr<Binary> find(const perfdata::Mmap& mapped);

  std::uint32_t opened() const { return opened_; }
  /// About files that did not answer, or were too large.
  std::vector<std::string> warnings() const;

 private:
  struct Entry {
    std::shared_ptr<Binary> binary;
    std::uint64_t last_use = 0;
  };

  std::shared_ptr<const BinaryFile> open(const perfdata::Mmap& mapped);
  void close_unused();

  std::shared_ptr<HelperThread> reader_ = std::make_shared<HelperThread>();
  std::set<dev_t> stuck_devices_;
  std::set<std::string> stuck_files_, large_files_;
  std::size_t spare_;
  std::size_t purge_at_;
  std::map<std::pair<dev_t, std::uint64_t>, Entry> files_;
  std::shared_ptr<Binary> vdso_;
  std::uint32_t opened_ = 0;
  std::uint64_t uses_ = 0;
};

/// Our own, which every 64-bit process on this kernel shares.
Fd copy_of_vdso();

/// The path without the " (deleted)" that the kernel adds.
std::string_view original_path(std::string_view mapped_path);

}  // namespace lockfilter::unwind
