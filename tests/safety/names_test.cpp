// A real task, program, function and cgroup with hostile names, through every output.
#include <filesystem>

#include "base/file.hpp"
#include "base/text.hpp"
#include "tests/record/recording.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/json.hpp"

namespace lockfilter::test {
namespace {

/// Short enough for a comm, and without what a file's or a cgroup's name cannot have.
const std::string hostile = "Z'\";<b>\033[2J\xff$(x";
const std::string escaped = R"(Z'";<b>\x1b[2J\xff$(x)";

/// Returns what it printed.
std::string expect_text(const Words& arguments) {
  const Outcome outcome = run_lockfilter(arguments);
  std::string all = outcome.out + outcome.err;
  std::ranges::replace(all, '\n', ' ');
  EXPECT_EQ(all, printable(all));
  EXPECT_EQ(outcome.status, 0) << outcome;
  return outcome.out;
}

class Names : public testing::Test {
 protected:
  Names() {
    // With its build ID, it would be taken for the original.
    EXPECT_EQ(run({"objcopy", "--remove-section=.note.gnu.build-id", "--redefine-sym",
                   "_ZN8workload4flipEPvml=" + hostile, workload_path, program})
                  .err,
              "");
    pid = std::to_string(fight.emplace(Words{program, "fight"}).pid());
    EXPECT_TRUE(eventually([this] {
      return read_file(formatted("/proc/{}/status", pid)).find("Threads:\t2") != std::string::npos;
    }));
    if (std::getenv("GUEST_NAME") == nullptr) return;
    const std::string folder = "/sys/fs/cgroup/" + hostile;
    std::filesystem::create_directory(folder);
    EXPECT_EQ(run({"sh", "-c", R"(echo $1 >"$0/cgroup.procs")", folder, pid}).err, "");
  }

  static void expect_task(const nlohmann::json& task) {
    EXPECT_EQ(task.at("comm"), escaped);
    EXPECT_TRUE(std::getenv("GUEST_NAME") == nullptr || task.at("cgroup") == "/" + escaped) << task;
  }

  const Scratch scratch;
  const std::string program = scratch.path(hostile), recording = scratch.path(hostile + ".data");
  std::optional<Process> fight;
  std::string pid;
};

TEST_F(Names, StayTextInReports) {
  expect_text({"record", "lock_held(mmap_lock):W", "-p", pid, "-g", "-F", "500", "--duration", "1s", "-o",
               recording});
  const auto report = [&](const char* format) {
    return expect_text({"report", "-i", recording, "--by", "comm,cgroup,stack", "--format", format});
  };
  EXPECT_THAT(report("text"), Says(escaped));
  const auto rows = parse_json(report("json")).at("events").at(0).at("rows");
  expect_task(rows.at(0));
  // A thread that is off the CPU at the start has no user stack, and can be the heaviest row.
  Words frames;
  for (const auto& row : rows) frames.insert(frames.end(), row.at("stack").begin(), row.at("stack").end());
  EXPECT_THAT(frames, testing::Contains(escaped));
  EXPECT_THAT(report("folded"), Says(R"(;Z'"\x3b<b>\x1b[2J\xff$(x;)"));
  EXPECT_THAT(report("html"), testing::AllOf(Says("[2J"), testing::Not(Says("Z'\";<b>"))));
  expect_text({"report", "-i", recording, "--format", "pprof", "-o", scratch.path("pprof")});
  EXPECT_THAT(run({"sh", "-c", "zcat <$0", scratch.path("pprof")}).out,
              testing::AllOf(Says(escaped), testing::Not(Says(hostile))));
}

TEST_F(Names, StayTextInBlame) {
  EXPECT_THAT(expect_text({"blame", "-p", pid, "--duration", "1s", "-o", recording}),
              Says("%  " + escaped, "victims: " + escaped));
  EXPECT_THAT(expect_text({"report", "-i", recording}), Says(escaped));
  const auto lock =
      parse_json(expect_text({"blame", "-p", pid, "--duration", "1s", "--format", "json"})).at("locks").at(0);
  expect_task(lock.at("holders").at(0));
  expect_task(lock.at("victims").at(0));
}

TEST(NativeNames, AKernelSymbolStaysTextAndIsListedByAddress) {
  const Scratch scratch;
  const std::string kallsyms = scratch.write(
      "kallsyms",
      formatted("ffffffff82000000 d {}_mutex\t[{}]\nffffffff82000020 d next\n", hostile, hostile));
  EXPECT_THAT(expect_text({"locks", "--kallsyms", kallsyms}), Says("\n0xffffffff82000000 ", escaped));
  const auto lock =
      parse_json(expect_text({"locks", "--kallsyms", kallsyms, "--format", "json"})).at("locks").at(0);
  EXPECT_EQ(lock.at("module"), escaped);
}

}  // namespace
}  // namespace lockfilter::test
