// User stacks and build IDs, through lockfilter record.
#include <filesystem>
#include <set>

#include "arch/host.hpp"
#include "tests/unwind/caller.hpp"
#include "tests/unwind/stacks.hpp"

namespace lockfilter::test {
namespace {

namespace fs = std::filesystem;
using report::Row;
using testing::HasSubstr;
using testing::Not;

const std::string holding = "lock_held(mmap_lock):W";

Recording record_faults(const std::string& call_graph, const std::string& mode) {
  return Recording(
      {always, "-e", "page-faults", "-c", "1", "-m", "64M", "--call-graph", call_graph, "--", stacks, mode});
}

TEST(Stacks, AreWholeOffTheCpu) {
  const Recording recording({always, "-g", "-F", "100", "--", stacks, "nap"});
  const auto napping = whole_and_through("usleep;nap;main;");
  EXPECT_GE(
      recording.samples([&](const Row& row) { return row.state == report::State::sleeping && napping(row); }),
      5)
      << recording;
  EXPECT_EQ(recording.samples(in("usleep")), recording.samples(napping)) << recording;
}

TEST(Stacks, AreWholeWithoutFramePointersAndNoCopyIsWritten) {
  const Scratch scratch;
  const std::string program = build_caller(scratch.path("program"), "original");
  const Recording recording({holding, "-g", "--", program, "300"});
  const auto in_call = [](const Row& row) { return calls(row, "do_mprotect") && calls(row, "original"); };
  EXPECT_GT(recording.samples(in_call), 100) << recording;
  const auto is_cut_short = [&](const Row& row) {
    return in_call(row) && !whole_and_through("mprotect;original;main;")(row);
  };
  EXPECT_EQ(recording.samples(is_cut_short), 0) << recording;
  EXPECT_LT(fs::file_size(recording.path), 32768 + 500 * recording.profile.samples);

  EXPECT_THAT(run_lockfilter({"report", "-i", recording.path, "--lines", "--format", "folded"}).out,
              HasSubstr(formatted("{};{};{}", caller_line("main", 'C'), caller_line("original", 'B'),
                                  caller_line("protect", 'A'))));
  EXPECT_THAT(run_lockfilter({"report", "-i", recording.path, "--lines"}).out,
              testing::ContainsRegex(" from [^\n]*protect \\(caller.c:"));
  EXPECT_THAT(run({"perf", "script", "-i", recording.path, "-F", "ip,sym"}).out,
              testing::ContainsRegex("mprotect\n[^\n]* original\n[^\n]* main\n"));
}

TEST(Stacks, PassThroughSignalsAndTheVdso) {
  const Recording recording({always, "-g", "--", stacks, "signal"});
  const auto in_vdso = [](const Row& row) {
    return row.stack->front()->file == "[vdso]" && calls(row, "handler");
  };
  EXPECT_GT(recording.samples(in_vdso), 20) << recording;
  const auto is_cut_short = [](const Row& row) {
    return calls(row, "handler") && !whole_and_through("raise;interrupted;main;")(row);
  };
  EXPECT_EQ(recording.samples(is_cut_short), 0) << recording;
}

TEST(Stacks, NoneOf16384StacksIsLost) {
  const Recording recording = record_faults("auto,2K", "tree");
  std::set<std::string> distinct;
  for (const Row& row : recording.rows()) {
    if (user_stack(row).starts_with("fault;") && whole_and_through("zero;main;")(row))
      distinct.insert(user_stack(row));
  }
  EXPECT_EQ(distinct.size(), 16384) << recording;
  EXPECT_EQ(recording.summary.at("lost"), 0);
}

TEST(Stacks, ATruncatedStackIsMarkedAndCounted) {
  const Recording cut = record_faults("dwarf,8K", "deep");
  const auto is_marked = [](const Row& row) { return user_stack(row).ends_with("[truncated];"); };
  EXPECT_GE(cut.samples([](const Row& row) {
    return user_stack(row).starts_with("fault;deep;") && user_stack(row).ends_with("deep;[truncated];");
  }),
            1)
      << cut;
  EXPECT_GE(cut.summary.at("stacks_too_deep"), 1);
  EXPECT_EQ(cut.samples(is_marked), cut.summary.at("stacks_too_deep") + cut.summary.at("stacks_unreadable") +
                                        cut.summary.at("stacks_without_caller"));
  EXPECT_THAT(cut.outcome.err, HasSubstr("too deep"));

  const Recording whole = record_faults("dwarf,64K", "deep");
  EXPECT_GE(whole.samples(whole_and_through("fault;" + join(Words(30, "deep"), ";") + ";main;")), 1) << whole;
  EXPECT_EQ(whole.summary.at("stacks_too_deep"), 0);
}

TEST(Stacks, EachMethodUsesItsOwnTables) {
  const auto through_program = [](const Row& row) {
    return user_stack(row).starts_with("fault;" + join(Words(30, "deep"), ";") + ";main;");
  };
  // The program has SFrame, and the C library has not. On arm64 that has frame pointers, which then serve.
  const Recording sframe = record_faults("sframe,64K", "deep");
  EXPECT_GE(sframe.samples(through_program), 1) << sframe;
  EXPECT_EQ(sframe.samples(whole_and_through("main;")) > 0, arch::is_arm64) << sframe;

  const Recording frame_pointers = record_faults("fp", "deep");
  EXPECT_GE(frame_pointers.samples(in("fault")), 1) << frame_pointers;
  EXPECT_EQ(frame_pointers.samples(through_program), 0) << frame_pointers;
}

TEST(Stacks, ABadCallGraphIsRefused) {
  const std::pair<const char*, const char*> cases[] = {{"dwarff", "did you mean"},
                                                       {"lbr", "use auto, fp"},
                                                       {"fp,64", "no size"},
                                                       {"dwarf,", "not a size"},
                                                       {"auto,65K", "not a size"}};
  for (const auto& [method, cause] : cases) {
    const Outcome outcome =
        run_lockfilter({"record", always, "--call-graph", method, "-p", std::to_string(::getpid())});
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  }
}

/// Runs three builds in turn from one path, and deletes the last. The reader starts only after all that.
std::string read_redeployed(const std::string& reader, const std::string& options = "") {
  const Scratch scratch;
  for (const char* name : {"first", "second", "third"})
    build_caller(scratch.path(name), formatted("{}_edition", name));
  scratch.write("deploy", R"sh(
    step() {  # Runs the program until the recorder has passed on a sample of it.
      ln -s program "$1-name"
      "./$1-name" 60000 &
      until grep -q "$1-name" piped && [ "$(cut -d " " -f 15 /proc/$!/stat)" -ge 5 ]; do sleep 0.05; done
      sleep 0.3
      kill $! && wait
    }
    mv first program && step one
    mv second program && step two
    cat third >program && step three
    rm program third)sh");
  const std::string script =
      R"(cd "$1" && HOME=$1 && "$2" record "$3" -g $4 -o - -- sh deploy | cat >piped && cat piped | )" +
      reader;
  const Outcome outcome = run({"sh", "-c", script, "sh", scratch.path(), lockfilter_path, holding, options});
  return outcome.out + outcome.err;
}

/// Each line of `text` is a task's name and a stack.
void expect_each_build_named(const std::string& text) {
  const std::pair<const char*, const char*> runs[] = {
      {"one-name", "first_edition"}, {"two-name", "second_edition"}, {"three-name", "third_edition"}};
  for (const auto& [task, function] : runs) {
    std::size_t named = 0;
    for (const std::string_view line : split(text, '\n')) {
      if (line.find(task) == line.npos || line.find("_edition") == line.npos) continue;
      EXPECT_THAT(std::string(line), HasSubstr(function));
      ++named;
    }
    EXPECT_GT(named, 0) << function << " in " << text.substr(0, 2000);
  }
}

TEST(Stacks, APipeNamesReplacedAndDeletedPrograms) {
  expect_each_build_named(read_redeployed(R"("$2" report -i - --format folded)"));
  expect_each_build_named(
      read_redeployed(R"(perf script -i - -F comm,ip,sym | awk -v RS= '{ $1 = $1; print }')"));
}

TEST(Stacks, WithoutTheCacheADeletedProgramHasAddressesAndAReason) {
  const std::string text = read_redeployed(R"("$2" report -i - --format folded)", "-N");
  EXPECT_THAT(
      text, AllOf(HasSubstr(";program+0x"), HasSubstr("program: No such file"), Not(HasSubstr("_edition"))));
}

}  // namespace
}  // namespace lockfilter::test
