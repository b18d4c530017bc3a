// Other people's builds, outside the checkout, of our two examples.
#include <gmock/gmock.h>

#include "base/text.hpp"
#include "tests/package/packages.hpp"

namespace lockfilter::test {
namespace {

/// `build` finds the checkout in $1 and `prefix` in $2, and leaves `programs` in build/.
void expect_examples_work(const std::string& build, const std::string& prefix, const Words& programs) {
  std::string text =
      "cp $1/tests/package/consumer/* $1/examples/{own_event.cpp,per_cpu.c} .\n{\n" + build + "\n} >&2\n";
  for (const std::string& program : programs) text += formatted("build/{} 2>&1 | grep kept\n", program);
  const Outcome outcome = script(text, {LOCKFILTER_SOURCE_DIR, prefix});
  const auto lines = split(outcome.out, '\n');
  ASSERT_EQ(lines.size(), programs.size()) << outcome;
  for (const std::string_view line : lines) {
    const auto words = split(line, ' ');  // "kept 150 of 200"
    EXPECT_THAT(parse_unsigned(words.at(1)),
                testing::AllOf(testing::Gt(0U), testing::Lt(parse_unsigned(words.at(3)))))
        << line;
  }
}

std::string with_cmake(const std::string& options) {
  return "cmake -S . -B build -G Ninja " + options + " && cmake --build build";
}

TEST(NativeConsumers, FindPackage) {
  expect_examples_work(with_cmake("-DCMAKE_PREFIX_PATH=$2"), deb_prefix(), {"per_cpu", "own_event"});
  expect_examples_work(with_cmake("-DCMAKE_PREFIX_PATH=$2 -DC_ONLY=ON"), tarball_prefix(), {"per_cpu"});
}

TEST(NativeConsumers, PkgConfig) {
  expect_examples_work(R"(export PKG_CONFIG_PATH=$2/lib/pkgconfig; mkdir build
      cc -std=gnu99 -Wall -Wextra -pedantic -Werror per_cpu.c -o build/per_cpu $(pkg-config --cflags --libs lockfilter) -Wl,-rpath,$2/lib
      ldd build/per_cpu | grep -c "=> $2/lib/lockfilter/lib" | grep -x 2)",
                       tarball_prefix(), {"per_cpu"});
}

TEST(NativeConsumers, FetchContent) {
  // A repository of the working tree, which may be ahead of the last commit.
  expect_examples_work(
      R"(git init -q -b main origin
      git -C origin --git-dir=$PWD/origin/.git --work-tree=$1 add -A
      git -C origin -c user.name=test -c user.email= commit -qm snapshot
      )" + with_cmake("-DFETCH_FROM=file://$PWD/origin"),
      "", {"per_cpu", "own_event"});
}

}  // namespace
}  // namespace lockfilter::test
