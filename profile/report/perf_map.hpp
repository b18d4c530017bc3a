#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/fd.hpp"

namespace lockfilter::report {

/// The names that a JIT compiler gives its code in /tmp/perf-PID.map: "START SIZE NAME" a line.
class PerfMap {
 public:
  /// A file that was last written before `start`, a time since the epoch, is an earlier process's.
  PerfMap(std::int32_t pid, std::chrono::nanoseconds start);

  /// Empty if it has none. The file may still be growing, so a miss reads on.
  std::string name_at(std::uint64_t address);
  /// About lines that are not entries, or why the file is ignored. Usually empty.
  std::string warning() const;

 private:
  struct Entry {
    std::uint64_t end;
    std::string name;
  };

  const Entry* find(std::uint64_t address) const;
  /// Nothing if it is absent, or must be ignored.
  Fd open_checked();
  void read_more();
  void add_line(std::string_view line);

  std::string path_, refusal_;
  std::optional<std::uint64_t> process_owner_;  ///< While the process runs.
  std::chrono::nanoseconds process_start_;
  std::uint64_t bytes_read_ = 0, bad_lines_ = 0;
  std::map<std::uint64_t, Entry> entries_;
};

}  // namespace lockfilter::report
