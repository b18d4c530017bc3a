#pragma once

#include <elfutils/libdwfl.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/fd.hpp"
#include "profile/report/profile.hpp"
#include "profile/report/source_lines.hpp"

namespace lockfilter::report {

/// The functions of a program or library, from its symbol table or its debug file's.
class ElfFunctions {
 public:
  /// `path` is where `file` was recorded. Throws Error if it cannot be read as ELF.
  ElfFunctions(Fd file, const std::string& path, const Naming& naming);

  /// Demangled. Empty if no function is there.
  std::string name_at(std::uint64_t file_offset) const;
  /// Empty unless has_lines().
  std::vector<SourceLine> lines_at(std::uint64_t file_offset) const;
  bool has_lines() const { return lines_.has_value(); }

 private:
  using Session = std::unique_ptr<Dwfl, void (*)(Dwfl*)>;
  struct Segment {
    std::uint64_t file_offset, size, address;
  };
  struct Function {
    std::uint64_t address, size;
    std::string name;
  };

  std::optional<std::uint64_t> address_of(std::uint64_t file_offset) const;

  std::vector<Segment> segments_;
  std::vector<Function> functions_;     ///< By address.
  Session session_{nullptr, dwfl_end};  ///< Kept only for the lines.
  Dwarf_Addr dwarf_bias_ = 0;
  std::optional<SourceLines> lines_;
};

}  // namespace lockfilter::report
