#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace lockfilter::report {

/// The functions of a program or library, from its symbol table or its installed debug file's.
class ElfFunctions {
 public:
  /// Throws Error if `path` cannot be read as ELF.
  explicit ElfFunctions(const std::string& path);

  /// Demangled. Empty if no function is there.
  std::string name_at(std::uint64_t file_offset) const;
  /// Raw bytes.
  const std::string& build_id() const { return build_id_; }

 private:
  struct Segment {
    std::uint64_t file_offset, size, address;
  };
  struct Function {
    std::uint64_t address, size;
    std::string name;
  };

  std::vector<Segment> segments_;
  std::vector<Function> functions_;  ///< By address.
  std::string build_id_;
};

}  // namespace lockfilter::report
