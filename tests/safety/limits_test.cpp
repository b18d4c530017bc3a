// Input past each limit that the manual states.
#include <gmock/gmock.h>

#include <filesystem>

#include "base/text.hpp"
#include "profile/perfdata/format.hpp"
#include "tests/support/process.hpp"
#include "tests/support/scratch.hpp"

namespace lockfilter::test {
namespace {

/// Under caps on memory and CPU time, which a refusal that came late would run into.
void expect_refusal(const Words& arguments, const std::string& cause, int mebibytes = 96) {
  Words command{"prlimit", formatted("--as={}", mebibytes << 20), "--cpu=2", lockfilter_path};
  command.insert(command.end(), arguments.begin(), arguments.end());
  const Outcome outcome = run(command);
  EXPECT_EQ(outcome.status, 2) << outcome;
  EXPECT_THAT(outcome.err, testing::HasSubstr(cause));
  EXPECT_LT(outcome.err.size(), 1000);
}

/// A terabyte that starts with `start`, and takes no room.
std::string huge_file(const Scratch& scratch, std::string_view start) {
  std::string path = scratch.write("huge", start);
  std::filesystem::resize_file(path, std::uint64_t{1} << 40);
  return path;
}

TEST(NativeLimits, OfAFilter) {
  expect_refusal({"compile", "cpu == 0" + std::string(64 << 10, ' ')}, "64 KiB");
  expect_refusal({"compile", join(Words(5000, "cpu == 0"), "||")}, "256 predicates");
  expect_refusal({"compile", std::string(60'000, '(')}, "64");
  expect_refusal({"compile", std::string(60'000, '!') + "lock_held(rcu)"}, "64");
}

TEST(NativeLimits, OfAKernelsFiles) {
  const Scratch scratch;
  const std::string huge = huge_file(scratch, "");
  for (const char* option : {"--kallsyms", "--btf"}) {
    expect_refusal({"locks", option, huge}, "limit of 256 MiB");
    expect_refusal({"locks", option, "/dev/zero"}, "limit of 256 MiB", 512);
  }
  expect_refusal({"locks", "--vmlinux", huge}, "ELF");
}

TEST(NativeLimits, OfARecording) {
  const Scratch scratch;
  perfdata::FileHeader header{
      .size = sizeof header, .attr_entry_size = 144, .attrs = {sizeof header, 1 << 30}};
  const std::string_view bytes(reinterpret_cast<const char*>(&header), sizeof header);
  expect_refusal({"report", "-i", huge_file(scratch, formatted("PERFILE2{}", bytes.substr(8)))},
                 "claims 1073741824 bytes");
  expect_refusal({"report", "-i", "/dev/zero"}, "not a perf.data recording");
}

TEST(NativeLimits, OfOptions) {
  const std::string self = std::to_string(::getpid());
  Words locks{"blame", "-p", self}, events;
  for (int i = 0; i < 17; ++i) {
    locks.emplace_back("--lock=mmap_lock");
    events.push_back(formatted("r{}", i));
  }
  expect_refusal(locks, "more than 16 locks");
  expect_refusal({"record", "cpu == 0", "-p", self, "-e", join(events, ",")}, "more than 16 events");
  expect_refusal({"record", "cpu == 0", "-p", self, "-m", "2G"}, "-m");
  expect_refusal({"record", "cpu == 0", "-p", self, "-C", "0-99999999999"}, "not a list of CPUs");
}

}  // namespace
}  // namespace lockfilter::test
