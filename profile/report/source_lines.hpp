#pragma once

#include <elfutils/libdw.h>

#include <cstdint>
#include <string>
#include <vector>

namespace lockfilter::report {

struct SourceLine {
  std::string inlined_function;  ///< A symbol. Empty in the function that the code was compiled as.
  std::string file;
  int line = 0;
};

/// Where a file's code came from, by its DWARF.
class SourceLines {
 public:
  /// `dwarf` must outlive this.
  explicit SourceLines(Dwarf* dwarf);

  /// The line at `address`, then the line that called each function inlined there. Empty if unknown.
  std::vector<SourceLine> at(std::uint64_t address) const;

 private:
  struct Range {
    std::uint64_t start, end;
    Dwarf_Die unit;
  };
  std::vector<Range> ranges_;  ///< Sorted.
};

}  // namespace lockfilter::report
