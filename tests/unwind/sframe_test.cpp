#include "profile/unwind/sframe.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

#include "base/file.hpp"
#include "lockfilter/error.hpp"
#include "profile/unwind/binary.hpp"
#include "tests/support/process.hpp"
#include "tests/support/scratch.hpp"

namespace lockfilter::unwind {
namespace {

std::string fixture_path(const std::string& name) {
  return LOCKFILTER_SOURCE_DIR "/tests/unwind/fixtures/" + name;
}

std::string sframe_section(const std::string& fixture) {
  const test::Scratch scratch;
  test::run({"objcopy", "--dump-section", ".sframe=" + scratch.path("section"), fixture_path(fixture),
             scratch.path("rest")});
  return read_file(scratch.path("section"));
}

std::string complaint_about(const std::string& section) {
  try {
    const SFrame accepted{section, 0};
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

TEST(SFrame, Version3DescribesARealignedFrame) {
  Binary binary{open_for_reading(fixture_path("v3")), "v3", 1};
  std::size_t in_register = 0, in_memory = 0;
  for (std::uint64_t offset = 0; offset < binary.file()->size(); ++offset) {
    const auto rule = binary.sframe_rule(offset);
    if (!rule) continue;
    const auto expected = binary.eh_frame_rule(offset);
    ASSERT_TRUE(expected) << offset;
    ASSERT_TRUE(rule->cfa == expected->cfa && rule->pc == expected->pc && rule->fp == expected->fp) << offset;
    in_register += rule->cfa == Recovery::value(10);
    in_memory += rule->cfa == Recovery::stored_at(reg::fp, -8);
  }
  EXPECT_GT(in_register, 0);
  EXPECT_GT(in_memory, 0);
}

TEST(SFrame, SaysWhatIsWrong) {
  const std::string good = sframe_section("v2");
  const auto with = [&](std::size_t offset, char byte) {
    return std::string(good).replace(offset, 1, 1, byte);
  };
  EXPECT_EQ(complaint_about(good), "");
  EXPECT_EQ(complaint_about(good + std::string(5, '\0') + good), "");
  EXPECT_EQ(complaint_about(with(0, 'x')), "it has no table at offset 0");
  EXPECT_EQ(complaint_about(with(2, 4)), "its version is 4");
  EXPECT_EQ(complaint_about(with(4, 2)), "it is not for x86-64");
  EXPECT_EQ(complaint_about(with(11, 0x7f)), "a table is longer than the section");
  EXPECT_EQ(complaint_about(with(28 + 11, 0x7f)), "a function's rows are outside its table");
  EXPECT_EQ(complaint_about(with(28 + 15, 0x7f)), "it counts more rows than it holds");
  EXPECT_EQ(complaint_about(with(28 + 16, 3)), "it has a field of unknown size");
  EXPECT_EQ(complaint_about(good + "junk"), "it ends in the middle of an entry");
  for (std::size_t size = 1; size < good.size(); ++size) EXPECT_NE(complaint_about(good.substr(0, size)), "");
}

TEST(SFrame, DamageIsRefusedAtOnceOrHarmless) {
  std::mt19937 random{7};
  std::size_t refused = 0, rules = 0;
  for (const char* fixture : {"v2", "v3"}) {
    const std::string good = sframe_section(fixture);
    for (int round = 0; round < 1000; ++round) {
      std::string section = good;
      for (int i = 0; i < 3; ++i) section[random() % section.size()] = static_cast<char>(random());
      if (!complaint_about(section).empty()) {
        ++refused;
        continue;
      }
      const SFrame sframe{section, 0x22b0};
      for (std::uint64_t address = 0x1000; address < 0x1600; ++address) {
        const auto rule = sframe.rule_at(address);
        ASSERT_TRUE(!rule || (rule->cfa.base < reg::count && rule->fp.base <= reg::cfa));
        rules += rule.has_value();
      }
    }
  }
  EXPECT_GT(refused, 500);
  EXPECT_GT(rules, 10000);
}

}  // namespace
}  // namespace lockfilter::unwind
