#include <gmock/gmock.h>
#include <unistd.h>

#include "base/file.hpp"
#include "base/text.hpp"
#include "profile/report/formats.hpp"
#include "tests/report/story.hpp"
#include "tests/support/browser.hpp"
#include "tests/support/json.hpp"
#include "tests/support/process.hpp"
#include "tests/support/scratch.hpp"

namespace lockfilter::test {
namespace {

using testing::HasSubstr;
using testing::Not;

class Report : public testing::Test {
 protected:
  std::string report(Words options) const {
    options.insert(options.begin(), {"report", "-i", path});
    const Outcome outcome = run_lockfilter(options);
    EXPECT_EQ(outcome.status, 0) << outcome;
    EXPECT_EQ(outcome.err, "");
    return outcome.out;
  }

  Scratch scratch;
  std::string path = write_story(scratch.path("perf.data"));
};

TEST_F(Report, TextPutsTheSleepingHolderFirst) {
  EXPECT_EQ(report({"--top", "3"}),
            "lock_held(mutex), recorded for 5.00 s\n\n"
            "cpu-clock+offcpu-time: 10.0 ms in 5 samples\n"
            " 90.0%  9.00 ms  cgroup_mutex\n"
            " 70.0%  7.00 ms    mover[10]  /movers\n"
            " 60.0%  6.00 ms      rcu        rcu_sync_enter < cgroup_procs_write\n"
            " 10.0%  1.00 ms      cpu        cgroup_procs_write\n"
            " 20.0%  2.00 ms    mkcg[20]\n"
            " 10.0%  1.00 ms  rtnl_mutex\n"
            "(--top 0 shows the rest)\n");
  EXPECT_THAT(report({}), testing::AllOf(HasSubstr(printable(hostile) + "[30]"), Not(HasSubstr("\033"))));
}

TEST_F(Report, GroupsByTheKeysGiven) {
  EXPECT_THAT(report({"--by", "state,lock"}), testing::EndsWith("           time  state      lock\n"
                                                                " 60.0%  6.00 ms  sleeping   cgroup_mutex\n"
                                                                " 30.0%  3.00 ms  running    cgroup_mutex\n"
                                                                " 10.0%  1.00 ms  throttled  rtnl_mutex\n"));
  EXPECT_THAT(report({"--by", "cgroup,pid"}), HasSubstr(" 70.0%  7.00 ms  /movers "));
  EXPECT_THAT(report({"--by", "cause,comm"}), HasSubstr(" 60.0%  6.00 ms  rcu        mover\n"));
}

TEST_F(Report, Json) {
  const auto json = parse_json(report({"--format", "json"}));
  EXPECT_EQ(json["samples"], story_samples);
  const auto& rows = json["events"][0]["rows"];
  EXPECT_EQ(rows[0], parse_json(R"({"samples": 1, "time_ns": 6000000, "lock": "cgroup_mutex",
      "comm": "mover", "pid": 10, "tid": 10, "cgroup": "/movers", "state": "sleeping",
      "stack": ["__schedule", "rcu_sync_enter", "cgroup_procs_write"]})"));
  EXPECT_EQ(rows.back()["comm"], printable(hostile));
}

TEST_F(Report, FoldedHasOneLineAStackAndOneSemicolonAFrame) {
  const std::string name = R"(a"b\c\x3b</script><!--<img src=x>\x1b[2J\xff\x0a)";
  EXPECT_EQ(
      report({"--format", "folded"}),
      formatted(
          "cgroup_mutex;mkcg;running;cgroup_mkdir 2000000\ncgroup_mutex;mover;running;cgroup_procs_write "
          "1000000\ncgroup_mutex;mover;sleeping;cgroup_procs_write;rcu_sync_enter;__schedule "
          "6000000\nrtnl_mutex;{};throttled;{};__schedule 1000000\n",
          name, name));
}

TEST_F(Report, ProtocDecodesPprof) {
  report({"--format", "pprof", "-o", scratch.path("pprof")});
  const Outcome decoded =
      run({"sh", "-c", "gunzip <$0 | protoc --decode perftools.profiles.Profile -I $1 profile.proto",
           scratch.path("pprof"), "/usr/share/gocode/src/github.com/google/pprof/proto"});
  std::vector<std::string_view> strings;
  std::string compact;
  for (const std::string_view line : split(decoded.out, '\n')) {
    if (line.starts_with("string_table: ")) strings.push_back(line.substr(line.find('"')));
    compact.append(trim(line)) += ' ';
  }
  const auto index = [&](const char* text) {
    return std::ranges::find(strings, formatted("{}{}{}", '"', text, '"')) - strings.begin();
  };
  const auto label = [&](const char* key, const char* text) {
    return formatted("label {{ key: {} str: {} }} ", index(key), index(text));
  };
  EXPECT_THAT(
      compact,
      HasSubstr(formatted(
          "sample {{ location_id: 1 location_id: 2 location_id: 3 value: 1 value: 6000000 {}{}{}{}{}}}",
          label("lock", "cgroup_mutex"), label("comm", "mover"), label("pid", "10"),
          label("cgroup", "/movers"), label("state", "sleeping"))))
      << decoded;
  EXPECT_THAT(compact, HasSubstr(formatted("function {{ id: 2 name: {} }}", index("rcu_sync_enter"))));
}

TEST_F(Report, ATraceHasEachThreadsStacksOverTime) {
  const auto trace = parse_json(report({"--format", "trace"}));
  Words of_mover;
  for (const auto& event : trace.at("traceEvents")) {
    if (event.at("tid") != 10 || event.at("ph") != "X") continue;
    of_mover.push_back(formatted("{} {:.0f}+{:.0f}", event.at("name").get<std::string>(),
                                 event.at("ts").get<double>() - 1e6, event.at("dur").get<double>()));
  }
  EXPECT_THAT(of_mover, testing::UnorderedElementsAre("cgroup_mutex 1000+7000", "sleeping 1000+6000",
                                                      "cgroup_procs_write 1000+6000",
                                                      "rcu_sync_enter 1000+6000", "__schedule 1000+6000",
                                                      "running 7000+1000", "cgroup_procs_write 7000+1000"));
}

TEST_F(Report, ThePageZoomsAndSearchesInABrowser) {
  const std::string user = R"(<script>
    const named = name => [...document.querySelectorAll("#graph button")].find(b => b.textContent === name);
    const seen = [document.images.length, named("rtnl_mutex").nextSibling.textContent.slice(0, 15).length];
    seen.push(named("mover").style.width, named("rcu_sync_enter").style.background.includes("143, 188, 240"));
    named("mover").click();
    seen.push(named("mover").style.width, named("mkcg") === undefined);
    document.querySelector("#reset").click();
    document.querySelector("#search").value = "CGROUP_MK";
    document.querySelector("#search").dispatchEvent(new Event("input"));
    seen.push(document.querySelector(".match").textContent, document.querySelector("#matched").value);
    document.title = seen.join();
  </script>)";
  const Outcome shown = test::show_in_browser(report({"--format", "html"}) + user);
  EXPECT_THAT(shown.out, HasSubstr("<title>0,15,70%,true,100%,true,cgroup_mkdir,20.0% matched</title>"))
      << shown.err;
  EXPECT_THAT(shown.out,
              HasSubstr(R"(>a"b\c;&lt;/script&gt;&lt;!--&lt;img src=x&gt;\x1b[2J\xff\x0a</button>)"));
}

TEST(FlameGraph, TellsKernelFramesFromUserFramesAndFoldsThoseOfStartUp) {
  const report::Frame leaf{"write", "", true}, entry{"do_syscall_64", "", true}, wrapper{"write"},
      caller{"main"}, start{"_start"};
  const report::Stack stack{&leaf, &entry, &wrapper, &caller, &start};
  const report::Metric metric{.rows = {{{.stack = &stack}, 1, 1}}};
  EXPECT_THAT(report::html({}, metric, {}),
              HasSubstr(R"("names":[["all",0],["main",1],["write",1],["write",2]])"));
  EXPECT_EQ(report::folded(metric, {}), "_start;main;write;do_syscall_64;write 1\n");
}

TEST_F(Report, RefusesBadInputByName) {
  std::string corrupt = read_file(path);
  corrupt.replace(corrupt.find("mover"), 200, 200, '\xee');
  const std::pair<Words, std::string> cases[] = {
      {{"-i", scratch.path("absent")}, "there is no recording at"},
      {{"-i", scratch.write("empty", "")}, "empty is empty"},
      {{"-i", scratch.write("text", "some text that is long enough")}, "text is not a perf.data recording"},
      {{"-i", scratch.write("corrupt", corrupt)}, "corrupt is corrupt at or before byte"},
      {{"-i", path, "-o", path}, "would overwrite the recording"},
      {{"-i", path, "--by", "cgrop"}, "did you mean cgroup"},
      {{"-i", path, "--event", "cycles"}, "no samples of 'cycles'"}};
  for (auto [words, message] : cases) {
    words.insert(words.begin(), "report");
    const Outcome outcome = run_lockfilter(words);
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
  EXPECT_EQ(profile_of(path).samples, story_samples);
}

/// What the next test records.
[[gnu::noinline]] void spin_for(std::clock_t ticks) {
  while (std::clock() < ticks) {
    for (int i = 0; i < 1'000'000; ++i) asm volatile("");
  }
}
TEST(Spinner, DISABLED_Spins) { spin_for(CLOCKS_PER_SEC / 4); }

TEST(PerfsOwnRecordings, GiveDemangledNamesAndPerfsCount) {
  const Scratch scratch;
  const std::string self = formatted("/proc/{}/exe", ::getpid()), path = scratch.path("perf.data");
  for (const std::string_view output : {"-o $1", "-g -z -o $1", "-g -o - >$1"}) {
    const Outcome recording = run({"sh", "-c",
                                   formatted("perf record -N --no-bpf-event -e cpu-clock {} $0 "
                                             "--gtest_also_run_disabled_tests --gtest_filter=Spinner.*",
                                             output),
                                   self, path});
    const report::Profile profile = profile_of(path);
    ASSERT_EQ(profile.metrics.size(), 1U) << recording;
    EXPECT_EQ(profile.samples,
              split(run({"perf", "script", "-G", "-F", "time", "-i", path}).out, '\n').size());
    EXPECT_EQ(profile.metrics[0].rows[0].stack->front()->function,
              "lockfilter::test::(anonymous namespace)::spin_for(long)");
  }
}

}  // namespace
}  // namespace lockfilter::test
