// As root, among files that other users control; and perf behind launchers.
#include <elf.h>

#include <filesystem>

#include "base/file.hpp"
#include "tests/record/recording.hpp"
#include "tests/trust/scene.hpp"
#include "tests/unwind/caller.hpp"

namespace lockfilter::test {
namespace {

namespace fs = std::filesystem;

class NativeRoot : public testing::Test {
 protected:
  Outcome script(const std::string& text, const Words& arguments = {}) const {
    return run_script(scratch.path(), "unset SUDO_UID; " + text, arguments);
  }

  const Scratch scratch;
};

TEST_F(NativeRoot, AnotherUsersLinkOrFifoIsRefusedAsOutput) {
  ASSERT_EQ(script(R"(mkdir folder; echo precious >folder/file; mkfifo fifo; ln -s folder own
      ln -s folder/file link; ln -s /dev/null device; ln -s folder way; ln -s link by-link
      chown -h 4242 link device way fifo; $0 record 'pid > 0' -N -e faults -- true)")
                .status,
            0);
  for (const char* output : {"link", "device", "way/file", "by-link", "fifo"}) {
    for (const char* command : {"report", "record 'pid > 0' -p $$", "blame -p $$"}) {
      const Outcome outcome = script(formatted("$0 {} -o {}", command, output));
      EXPECT_EQ(outcome.status, 2) << command << outcome;
      EXPECT_THAT(outcome.err, Says(formatted("cannot write {}", output), "user 4242"));
    }
  }
  EXPECT_EQ(read_file(scratch.path("folder/file")), "precious\n");

  EXPECT_THAT(script("$0 report -o own/ours && SUDO_UID=4242 $0 report -o way/theirs && $0 report -o "
                     "/dev/stdout | wc -c; ls folder")
                  .out,
              testing::MatchesRegex("[1-9][0-9]+\nfile\nours\ntheirs\n"));
}

TEST_F(NativeRoot, AHugeProgramIsNotCachedAndALargeOneIsCopied) {
  const auto record_program_of = [&](const char* size) {
    build_caller(scratch.path("program"), formatted("sized_{}", size));
    return script("truncate -s $1 program; $0 record 'lock_held(mmap_lock):W' -g -- ./program 3000", {size});
  };
  const auto cached_programs = [&] {
    return script("find .debug -path '*/program/*' -name elf -printf '%n\\n'").out;
  };
  EXPECT_THAT(record_program_of("600M").err,
              Says("program is not in the build-ID cache", "limit of 256 MiB"));
  EXPECT_EQ(cached_programs(), "");
  EXPECT_THAT(record_program_of("100M").err, testing::Not(Says("full ring")));
  EXPECT_EQ(cached_programs(), "1\n");  // Its count of links.
}

TEST_F(NativeRoot, AProgramWithAHugeTableIsNotRead) {
  const std::string program = build_caller(scratch.path("program"), "sparse");
  std::string bytes = read_file(program);
  auto* header = reinterpret_cast<Elf64_Ehdr*>(bytes.data());
  reinterpret_cast<Elf64_Shdr*>(&bytes[header->e_shoff])[header->e_shstrndx].sh_size = 4ULL << 30;
  scratch.write("program", bytes);
  const Outcome outcome = script(
      "chmod +x program; truncate -s 5G program; prlimit --data=1000000000 $0 record 'pid > 0' -g -- "
      "./program 300");
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.err, Says("limit of 256 MiB: " + program));
}

TEST_F(NativeRoot, ADeletedProgramWithALongBuildIdHasNames) {
  build_caller(scratch.path("program"), "long_id", {"gcc", "-Wl,--build-id=0x" + std::string(64, 'a')});
  const Outcome outcome = script(
      "$0 record 'lock_held(mmap_lock):W' -g -- ./program 3000 && rm program && $0 report --format folded");
  EXPECT_THAT(outcome.out, Says(";long_id;")) << outcome.err;
}

const std::string perf_of_true = "record -q -N -e faults -c 1 --";

TEST_F(NativeRoot, RunFiltersARenamedPerfAndHidesFromItsWorkload) {
  const Outcome outcome =
      script(formatted("cp $(command -v perf) profiler; $0 run 'comm == true' -- ./profiler {} sh -c 'env "
                       ">environment; /bin/true' && perf script -F comm | sort -u",
                       perf_of_true));
  EXPECT_EQ(trim(outcome.out), "true") << outcome;
  EXPECT_THAT(read_file(scratch.path("environment")),
              testing::Not(testing::ContainsRegex("LD_PRELOAD|LOCKFILTER_SHIM")));
}

TEST_F(NativeRoot, RunFailsIfALauncherDropsTheShim) {
  const auto through_python = [&](const std::string& calls) {
    scratch.write("wrapper.py",
                  formatted("import subprocess\nperf = 'perf {}'.split()\n{}", perf_of_true, calls));
    return script("$0 run 'comm == true' -- python3 wrapper.py && perf script -F comm | sort -u");
  };
  const std::string kept = "subprocess.run(perf + ['env', 'true'], close_fds=False)\n";
  EXPECT_EQ(trim(through_python(kept).out), "true");
  for (const std::string& before : {std::string(), kept}) {
    const Outcome outcome = through_python(before + "subprocess.run(perf + ['sleep', '1000'])\n");
    EXPECT_EQ(outcome.status, 125) << outcome;
    EXPECT_THAT(outcome.err, Says("records unfiltered", "close_fds=False"));
  }
}

TEST_F(NativeRoot, PerfDoesNotStartUnfilteredOnceRunIsKilled) {
  scratch.write("wrapper", formatted("kill -KILL $PPID; while kill -0 $PPID && ! grep -q zombie "
                                     "/proc/$PPID/status; do sleep 0.02; done\nperf {} touch ran; echo $?",
                                     perf_of_true));
  const Outcome outcome = script("$0 run 'comm == true' -- sh wrapper | cat");
  EXPECT_EQ(outcome.out, "125\n") << outcome;
  EXPECT_FALSE(fs::exists(scratch.path("ran")));
}

}  // namespace
}  // namespace lockfilter::test
