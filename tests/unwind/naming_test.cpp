// How report finds the files of a recording. The recordings here are made up.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/mman.h>

#include <filesystem>

#include "profile/perfdata/writer.hpp"
#include "profile/unwind/build_id_cache.hpp"
#include "tests/support/json.hpp"
#include "tests/support/scratch.hpp"
#include "tests/unwind/caller.hpp"

namespace lockfilter::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;

struct Named {
  Words stack, warnings;
};

class NamingTest : public testing::Test {
 protected:
  static constexpr std::uint64_t base = 0x5500'0000'0000;

  void SetUp() override { ::setenv("HOME", scratch.path().c_str(), 1); }

  void write_recording(perfdata::Mmap mmap, std::vector<std::uint64_t> addresses) {
    perfdata::Writer writer{perfdata::create_recording(recording), {{{"cpu-clock", true}}, true}};
    mmap.pid = ::getpid();
    mmap.start = base;
    mmap.size = 1 << 20;
    writer.write(mmap);
    addresses.insert(addresses.begin(), PERF_CONTEXT_USER);
    writer.write(perfdata::Sample{.pid = mmap.pid, .tid = mmap.pid, .period = 1, .callchain = addresses});
    writer.write(perfdata::Note{perfdata::note::duration, "1"});
    writer.finish();
  }

  /// One sample, at the call to mprotect in `program`. Returns the program's build ID.
  std::string record_program() {
    const std::string listing = run({"objdump", "--disassemble", program}).out;
    const std::size_t line = listing.rfind('\n', listing.rfind("<mprotect@plt>\n"));
    const auto call = parse_unsigned(trim(listing.substr(line, listing.find(':', line) - line)), 16);
    const unwind::Binary binary{open_for_reading(program), program, 0};
    write_recording({.path = program, .build_id = binary.build_id()}, {base + call.value()});
    return binary.build_id();
  }

  Named report(Words options = {}) {
    options.insert(options.begin(), {"report", "-i", recording, "--format", "json"});
    const Outcome outcome = run_lockfilter(options);
    EXPECT_EQ(outcome.status, 0) << outcome;
    const auto json = parse_json(outcome.out);
    return {json["events"][0]["rows"][0]["stack"], json["warnings"]};
  }

  /// Moves the program's symbols and DWARF to `debug_file`.
  void split_program(const std::string& debug_file) {
    fs::create_directories(fs::path(debug_file).parent_path());
    run({"objcopy", "--only-keep-debug", program, debug_file});
    run({"objcopy", "--strip-all", "--add-gnu-debuglink=" + debug_file, program});
  }

  Scratch scratch;
  const std::string program = scratch.path("program"), recording = scratch.path("perf.data");
  const Words with_lines{caller_line("protect", 'A'), caller_line("original", 'B')};
};

TEST_F(NamingTest, LinesShowInlinedCalls) {
  for (const char* compiler : {"gcc", "clang"}) {
    build_caller(program, "original", {compiler});
    record_program();
    EXPECT_THAT(report().stack, ElementsAre("original"));
    EXPECT_EQ(report({"--lines"}).stack, with_lines) << compiler;
  }
  for (const char* format : {"text", "folded", "html"}) {
    EXPECT_THAT(run_lockfilter({"report", "-i", recording, "--lines", "--format", format}).out,
                HasSubstr(with_lines[1]));
  }
  const std::string pprof = scratch.path("profile.gz");
  run_lockfilter({"report", "-i", recording, "--lines", "--format", "pprof", "-o", pprof});
  EXPECT_THAT(run({"zcat", pprof}).out, HasSubstr(caller_source));
}

TEST_F(NamingTest, AnotherBuildGivesAnAddressAndAReason) {
  for (const char* option : {"-Wl,--build-id", "-Wl,--build-id=none"}) {
    build_caller(program, "original", {"gcc", option});
    record_program();
    EXPECT_THAT(report().stack, ElementsAre("original"));

    build_caller(program, "impostor", {"gcc", option});
    const Named named = report();
    EXPECT_THAT(named.stack, ElementsAre(StartsWith("program+0x")));
    EXPECT_THAT(named.warnings, ElementsAre(AllOf(HasSubstr(program), HasSubstr("was recorded"))));
  }
}

TEST_F(NamingTest, TheCacheOutlivesTheProgram) {
  build_caller(program, "original");
  const std::string id = record_program();
  unwind::add_to_cache(unwind::BinaryFile(open_for_reading(program)), program);
  EXPECT_EQ(fs::status(scratch.path(".debug/" + unwind::build_id_path(id) + "/elf")).permissions(),
            fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_THAT(run({"perf", "buildid-cache", "--list"}).out, HasSubstr(program));

  scratch.write("program", "overwritten");
  EXPECT_EQ(report({"--lines"}).stack, with_lines);
  EXPECT_THAT(report().warnings, IsEmpty());
}

TEST_F(NamingTest, AStrippedCopyInTheCacheHidesNoNames) {
  build_caller(program, "original");
  record_program();
  run({"strip", program, "-o", scratch.path("stripped")});
  unwind::add_to_cache(unwind::BinaryFile(open_for_reading(scratch.path("stripped"))), program);
  EXPECT_THAT(report().stack, ElementsAre("original"));
}

TEST_F(NamingTest, FindsALinkedDebugFileOnlyIfItMatches) {
  for (const char* option : {"-Wl,--build-id", "-Wl,--build-id=none"}) {
    const std::string debug_file = scratch.path(".debug/program.debug");
    build_caller(program, "original", {"gcc", option});
    split_program(debug_file);
    record_program();
    EXPECT_EQ(report({"--lines"}).stack, with_lines) << option;

    build_caller(debug_file, "impostor", {"gcc", option});
    const Named named = report({"--lines"});
    EXPECT_THAT(named.stack, ElementsAre(StartsWith("program+0x"))) << option;
    EXPECT_THAT(named.warnings, ElementsAre(HasSubstr("no debug information for program")));
  }
}

TEST_F(NamingTest, AsksDebuginfodOnlyOnRequest) {
  build_caller(program, "original");
  std::string id = unwind::build_id_path(record_program()).substr(std::string_view(".build-id/").size());
  std::erase(id, '/');
  const std::string served = scratch.path("server/buildid/" + id);
  split_program(served + "/debuginfo");

  ::unsetenv("DEBUGINFOD_URLS");
  const Outcome refused = run_lockfilter({"report", "-i", recording, "--debuginfod"});
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.err, HasSubstr("DEBUGINFOD_URLS"));

  ::setenv("DEBUGINFOD_URLS", ("file://" + scratch.path("server")).c_str(), 1);
  ::setenv("DEBUGINFOD_CACHE_PATH", scratch.path("downloads").c_str(), 1);
  EXPECT_THAT(report().stack, ElementsAre(StartsWith("program+0x")));
  EXPECT_FALSE(fs::exists(scratch.path("downloads")));
  EXPECT_THAT(report({"--debuginfod"}).stack, ElementsAre("original"));

  fs::rename(program, served + "/executable");
  EXPECT_THAT(report().warnings, ElementsAre(HasSubstr("cannot open " + program)));
  EXPECT_EQ(report({"--debuginfod", "--lines"}).stack, with_lines);
  ::unsetenv("DEBUGINFOD_URLS");
}

TEST_F(NamingTest, APerfMapNamesGeneratedCode) {
  write_recording({.path = "//anon"},
                  {base + 0x10, base + 0x120, base + 0x210, base + 0x400, perfdata::truncated_stack_mark});
  const std::string map = formatted("/tmp/perf-{}.map", ::getpid());
  const auto report_with = [&](std::string_view content) {
    fs::copy_file(scratch.write("map", content), map, fs::copy_options::overwrite_existing);
    Named named = report();
    fs::remove(map);
    return named;
  };
  const Words expected{"JS:*run app.js:3", "second", "b\\x1b[2J", "0x5500000003ff", "[truncated]"};

  const Named clean = report_with(
      "550000000000 20 JS:*run app.js:3\n5500000000f0 80 first\n550000000100 20 second\n"
      "550000000200 20 b\033[2J\n");
  EXPECT_EQ(clean.stack, expected);
  EXPECT_THAT(clean.warnings, IsEmpty());

  const Named untidy = report_with(
      "\xef\xbb\xbf"
      "0x550000000000 0x20 JS:*run app.js:3\r\n\r\nnonsense\r\n550000000100\t20  second \r\n"
      "550000000200 20 b\033[2J");
  EXPECT_EQ(untidy.stack, expected);
  EXPECT_THAT(untidy.warnings, ElementsAre(HasSubstr("ignored 1 line")));
}

TEST_F(NamingTest, APerfMapIsIgnoredIfItIsAnotherUsersOrHugeOrOld) {
  write_recording({.path = "//anon"}, {base + 0x10});
  const std::string map = formatted("/tmp/perf-{}.map", ::getpid());
  const auto expect_ignored = [&](const char* cause) {
    const Named named = report();
    fs::remove(map);
    EXPECT_THAT(named.stack, ElementsAre("0x550000000010"));
    EXPECT_THAT(named.warnings, ElementsAre(AllOf(HasSubstr("ignoring "), HasSubstr(cause))));
  };
  const std::string original = scratch.write("map", "550000000000 20 planted\n");
  fs::copy_file(original, map);
  EXPECT_EQ(::chown(map.c_str(), 4242, 0), 0);
  expect_ignored("user 4242");
  fs::copy_file(original, map);
  fs::resize_file(map, 400 << 20);
  expect_ignored("limit of 64 MiB");
  fs::copy_file(original, map);
  fs::last_write_time(map, fs::last_write_time(map) - std::chrono::hours{1});
  expect_ignored("an earlier one left it");
}

TEST_F(NamingTest, ARecordingTellsAPerfMapThatIsOlderThanAProcessWhichHasEnded) {
  Process generator([]() -> int {
    void* code = ::mmap(nullptr, 1, PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    std::memcpy(code, "\xeb\xfe", 2);  // A jump to itself.
    return reinterpret_cast<int (*)()>(code)();
  });
  const std::string pid = std::to_string(generator.pid()), map = formatted("/tmp/perf-{}.map", pid);
  ASSERT_EQ(run_lockfilter({"record", "pid > 0", "-p", pid, "--duration", "200ms", "-o", recording}).status,
            0);
  generator.signal(SIGKILL);
  generator.wait();
  fs::copy_file(scratch.write("map", "0 7fffffffffff generated_loop\n"), map);
  const auto folded = [this] { return run_lockfilter({"report", "-i", recording, "--format", "folded"}); };
  EXPECT_THAT(folded().out, HasSubstr(";generated_loop "));
  fs::last_write_time(map, fs::last_write_time(map) - std::chrono::minutes{1});
  EXPECT_THAT(folded().out, testing::Not(HasSubstr("generated_loop")));
  EXPECT_THAT(folded().err, HasSubstr("an earlier one left it"));
  fs::remove(map);
}

}  // namespace
}  // namespace lockfilter::test
