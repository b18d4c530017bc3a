#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <filesystem>
#include <thread>

#include "base/file.hpp"
#include "base/text.hpp"
#include "tests/support/process.hpp"
#include "tests/support/scratch.hpp"
#include "tests/unwind/tracee.hpp"

namespace lockfilter::unwind {
namespace {

class BinariesTest : public testing::Test {
 protected:
  std::string install(const std::string& fixture, const std::string& name) {
    std::string path =
        scratch.write(name, read_file(LOCKFILTER_SOURCE_DIR "/tests/unwind/fixtures/" + fixture));
    std::filesystem::permissions(path, std::filesystem::perms::owner_all);
    return path;
  }

  /// A mapping made just now, by a process that has since exited.
  static perfdata::Mmap mapping_of(const std::string& path) {
    struct stat file {};
    ::stat(path.c_str(), &file);
    const auto now = std::chrono::system_clock::now();
    // File times move in ticks.
    std::this_thread::sleep_for(std::chrono::milliseconds{25});
    return {.pid = -1,
            .path = path,
            .device_major = major(file.st_dev),
            .device_minor = minor(file.st_dev),
            .inode = file.st_ino,
            .time = now};
  }

  static std::string build_id_by_readelf(const std::string& path) {
    const std::string notes = test::run({"readelf", "--notes", path}).out;
    const std::string_view digits = std::string_view(notes).substr(notes.find("Build ID: ") + 10, 40);
    std::string id;
    for (std::size_t i = 0; i < digits.size(); i += 2)
      id += static_cast<char>(*parse_unsigned(digits.substr(i, 2), 16));
    return id;
  }

  test::Scratch scratch;
  Binaries binaries;
};

TEST_F(BinariesTest, OpensAFileOnceForAllProcesses) {
  const std::string program = install("v2", "program");
  const auto first = test::Tracee{{program}}.code(binaries);
  const std::uint32_t opened = binaries.opened();
  const auto second = test::Tracee{{program}}.code(binaries);
  EXPECT_EQ(binaries.opened(), opened);
  EXPECT_EQ(first[0].region.binary, second[0].region.binary);
  EXPECT_EQ(first[0].region.binary->build_id(), build_id_by_readelf(program));
}

TEST_F(BinariesTest, ReachesARunningProgramThatWasReplaced) {
  const std::string program = install("v2", "program");
  const std::string id = build_id_by_readelf(program);
  const test::Tracee tracee{{program}};
  std::filesystem::rename(install("v3", "new"), program);

  const auto binary = tracee.code(binaries)[0].region.binary;
  ASSERT_TRUE(binary);
  EXPECT_EQ(binary->build_id(), id);
  EXPECT_EQ(binary->path(), program);
}

TEST_F(BinariesTest, NeverTakesAReplacementForTheFileThatWasMapped) {
  const std::string program = install("v2", "program");
  perfdata::Mmap mapped = mapping_of(program);
  EXPECT_TRUE(Binaries{}.find(mapped));
  std::filesystem::rename(install("v3", "new"), program);
  EXPECT_FALSE(binaries.find(mapped));

  mapped = mapping_of(program);
  install("v2", "program");  // The same inode.
  EXPECT_FALSE(binaries.find(mapped));
}

TEST_F(BinariesTest, ReadsAnOverwrittenFileAfresh) {
  const std::string program = install("v2", "program");
  const auto before = binaries.find(mapping_of(program));
  install("v3", "program");
  const auto after = binaries.find(mapping_of(program));
  ASSERT_TRUE(before && after);
  EXPECT_EQ(after->build_id(), build_id_by_readelf(program));
  EXPECT_NE(before->build_id(), after->build_id());

  constexpr std::uint64_t in_main = 0x10a0;
  EXPECT_TRUE(after->sframe_rule(in_main));
  EXPECT_FALSE(before->sframe_rule(in_main) || before->eh_frame_rule(in_main));
  EXPECT_THAT(before->take_warning(), testing::HasSubstr("overwritten"));
}

TEST_F(BinariesTest, AFileThatIsNotElfHasNoIdAndNoRules) {
  const std::string path = scratch.write("code", std::string(4096, '\x90'));
  const auto binary = binaries.find(mapping_of(path));
  ASSERT_TRUE(binary);
  EXPECT_EQ(binary->build_id(), "");
  EXPECT_FALSE(binary->sframe_rule(0) || binary->eh_frame_rule(0) || binary->conventional_rule(0));
}

TEST_F(BinariesTest, ClosesFilesThatNobodyMaps) {
  Binaries few{4};
  std::array<std::weak_ptr<Binary>, 12> seen;
  const std::string held_path = install("v2", "held");
  const auto held = few.find(mapping_of(held_path));
  for (std::size_t i = 0; i < seen.size(); ++i)
    seen[i] = few.find(mapping_of(install("v2", std::to_string(i))));
  EXPECT_LE(std::ranges::count_if(seen, [](const auto& binary) { return !binary.expired(); }), 4);
  EXPECT_EQ(few.find(mapping_of(held_path)), held);
}

}  // namespace
}  // namespace lockfilter::unwind
