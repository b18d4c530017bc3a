#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "profile/unwind/frame_rule.hpp"

namespace lockfilter::unwind {

/// A .sframe section for this processor, of version 1, 2 or 3, with one table or several.
class SFrame {
 public:
  /// `address` is where the file places the section. Checks all of it, and throws if it is malformed.
  SFrame(std::string section, std::uint64_t address);

  std::optional<FrameRule> rule_at(std::uint64_t address) const;

 private:
  struct Header;
  struct Function {
    std::uint64_t start = 0;
    std::uint32_t size = 0;
    std::uint32_t first_row = 0;  ///< An offset in the section.
    std::uint32_t row_count = 0;
    std::uint8_t row_address_size = 0;
    std::uint8_t period = 0;  ///< Unless 0, the rows repeat every so many bytes, as in a PLT.
    bool flexible = false;
    bool signal = false;
  };

  /// Returns the offset of the table's end.
  std::size_t read_table(std::size_t offset);
  Function read_function(const Header& header, std::size_t table, std::size_t index) const;

  std::string section_;
  std::uint64_t address_;
  std::vector<Function> functions_;  ///< Of all tables, by address.
};

}  // namespace lockfilter::unwind
