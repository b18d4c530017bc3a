#include <gtest/gtest.h>

#include "arch/instruction.hpp"
#include "base/text.hpp"
#include "tests/support/process.hpp"

namespace lockfilter::test {
namespace {

// libc has ordinary compiled code, and hand-written SSE, AVX and AVX-512.
TEST(Decoder, AgreesWithObjdumpOnLengthsAndTargets) {
  const std::string listing =
      run({"objdump", "-d", "--insn-width=16", "/lib/x86_64-linux-gnu/libc.so.6"}).out;
  std::size_t checked = 0;
  for (const std::string_view line : split(listing, '\n')) {
    const auto columns = split(line, '\t');
    // objdump joins fwait to the instruction after it.
    if (columns.size() != 3 || !columns[0].ends_with(':') || columns[1].starts_with("9b ")) continue;
    std::vector<std::uint8_t> bytes;
    for (const std::string_view byte : split(columns[1], ' '))
      bytes.push_back(parse_unsigned(byte, 16).value());
    const auto address = parse_unsigned(trim(columns[0].substr(0, columns[0].size() - 1)), 16).value();

    const auto instruction = arch::x86::processor.decode({bytes, address}, 0);
    ASSERT_TRUE(instruction && instruction->length == bytes.size()) << line;
    for (const arch::Address named : {instruction->target, instruction->mentioned}) {
      ASSERT_TRUE(named == 0 || line.find(hex(named).substr(2)) != std::string::npos ||
                  lf_may_be_static_address(named))
          << line;
    }
    ASSERT_EQ(instruction->flow == arch::Flow::call, columns[2].find("call ") != std::string::npos) << line;
    ++checked;
  }
  EXPECT_GT(checked, 100'000);
}

}  // namespace
}  // namespace lockfilter::test
