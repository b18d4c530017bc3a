#include <gtest/gtest.h>

#include <cstring>
#include <random>
#include <set>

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

TEST(Decoder, FindsEachPlaceThatMayMentionAVariable) {
  std::mt19937 random(1);  // NOLINT(*msc*): the same cases in each run.
  for (int round = 0; round < 200; ++round) {
    std::vector<std::uint8_t> bytes(4 + random() % 100'000);
    const arch::Address text = 0xffffffff81000000 + random() % (1 << 24),
                        variable = text + random() % (1 << 26), size = 1 + random() % (2 << round % 18);
    std::set<arch::Address> planted;
    for (std::size_t at = (bytes.size() - 4) % 997; at + 4 <= bytes.size(); at += 997) {
      const arch::Address named = variable + random() % size, next_instruction = text + at + 4 + random() % 5;
      const std::uint32_t operand = random() % 2 == 0 ? named : named - next_instruction;
      std::memcpy(&bytes[at], &operand, sizeof operand);
      planted.insert(text + at);
    }
    const auto found = arch::x86::processor.possible_mentions({bytes, text}, variable, variable + size);
    ASSERT_TRUE(std::ranges::includes(found, planted)) << round;
    ASSERT_LE(found.size(), 2 * planted.size()) << round;
  }
}

}  // namespace
}  // namespace lockfilter::test
