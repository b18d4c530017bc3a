// liblockfilter.so has all of the public API, and nothing else.
#include <gmock/gmock.h>

#include <regex>
#include <set>

#include "base/file.hpp"
#include "base/text.hpp"
#include "lockfilter/lockfilter.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/process.hpp"

namespace lockfilter::test {
namespace {

std::set<std::string> matches(const std::string& text, const char* pattern) {
  const std::regex expression(pattern);
  return {std::sregex_token_iterator(text.begin(), text.end(), expression, 1), {}};
}

TEST(Exports, AreTheHeadersFunctions) {
  std::set<std::string> expected =
      matches(read_file(LOCKFILTER_SOURCE_DIR "/include/lockfilter/lockfilter.h"), R"( (lockfilter_\w+)\()");
  for (const char* name : {"Attachment::Attachment",
                           "Attachment::add",
                           "Attachment::operator=",
                           "Attachment::~Attachment",
                           "Filter::Filter",
                           "Filter::attach",
                           "Filter::counters",
                           "Filter::operator=",
                           "Filter::warnings",
                           "Filter::~Filter",
                           "Kernel::from_files",
                           "Kernel::locks",
                           "Kernel::running",
                           "Program::dump",
                           "Program::locks",
                           "Program::text",
                           "Program::warnings",
                           "canonical_text",
                           "compile",
                           "to_string"}) {
    expected.insert(formatted("lockfilter::{}", name));
  }
  expected.insert(
      {"LOCKFILTER_0.1", "typeinfo for lockfilter::Error", "typeinfo name for lockfilter::Error"});
  const std::string listing =
      run({"nm", "--dynamic", "--defined-only", "--demangle", LOCKFILTER_LIBRARY}).out;
  EXPECT_EQ(matches(listing, R"([0-9a-f]{16} . ([^([@\n]+))"), expected) << listing;
}

TEST(Exports, AnErrorIsCaughtOutsideTheLibrary) {
  EXPECT_THAT(refusal_of([] { canonical_text("lock_held("); }), Says("exit 2"));
}

}  // namespace
}  // namespace lockfilter::test
