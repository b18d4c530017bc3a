// All of the target's time, its children, and holders' user stacks.
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

#include "base/file.hpp"
#include "base/text.hpp"
#include "examples/pin_to_cpu.hpp"
#include "tests/blame/scene.hpp"
#include "tests/record/recording.hpp"
#include "tests/support/scratch.hpp"

namespace lockfilter::test {
namespace {

using testing::Contains;

double part_of_time(const Blame& blame, const char* key) {
  return blame.json.at("time").at(key).get<double>() / blame.json.at("duration_ns").get<double>();
}

TEST(Times, OfOneThreadAddUpToTheRun) {
  const Stall stall({"smaps"});
  const Blame blame({"-p", stall.victim(), "--duration", "1s"});
  double all = 0;
  for (const char* key : {"running_ns", "runnable_ns", "lock_ns", "other_ns"})
    all += part_of_time(blame, key);
  EXPECT_NEAR(all, 1, 0.01) << blame.json.at("time");
  EXPECT_EQ(blame.json.at("time").at("lock_ns"), blame.json.at("wait_ns"));
  EXPECT_THAT(blame.outcome.err, testing::HasSubstr("count only with --tree"));
}

TEST(Times, OnTheCpuAndWaitingForItAreTheSchedulersOwn) {
  const auto spin = [] { pin_to_cpu(0); };
  const Process spinner(looping("spinner", spin)), rival(looping("rival", spin));
  const auto counted = [&] {
    const std::string words = read_file(formatted("/proc/{}/stat", spinner.pid()));
    const auto fields = split(words, ' ');
    return (*parse_unsigned(fields.at(13)) + *parse_unsigned(fields.at(14))) * 1e9 / ::sysconf(_SC_CLK_TCK);
  };

  // The run lies between the two pairs of readings.
  const double outer_start = counted();
  double inner = 0;
  const Blame blame({"-p", std::to_string(spinner.pid())}, [&](const Process&) {
    const double start = counted();
    ASSERT_TRUE(eventually([&] { return (inner = counted() - start) > 300e6; }));
  });
  constexpr double two_ticks = 20e6;
  EXPECT_GT(blame.json.at("time").at("running_ns"), inner - two_ticks);
  EXPECT_LT(blame.json.at("time").at("running_ns"),
            1.2 * (counted() - outer_start));  // Interrupts count here only.
  EXPECT_GT(part_of_time(blame, "runnable_ns"), 0.4) << blame.json.at("time");
  EXPECT_LT(part_of_time(blame, "other_ns"), 0.01) << blame.json.at("time");
}

TEST(Times, OtherSleepsHaveTheirCausesAndTreeAddsTheChildren) {
  const Process parent([]() -> int {
    std::array<int, 2> ends{};
    std::ignore = ::pipe(ends.data());
    const auto start = [](const std::function<void()>& body) {
      if (::fork() != 0) return;
      ::prctl(PR_SET_PDEATHSIG, SIGKILL);
      body();
    };
    start([&] {
      start(looping("napper", [] { ::usleep(500); }));
      std::ignore = ::read(ends[0], ends.data(), 1);
    });
    return ::wait(nullptr);
  });
  ASSERT_TRUE(eventually([&] {
    return !children_of(parent.pid()).empty() && !children_of(children_of(parent.pid())[0]).empty();
  }));

  const auto sleeps_of = [&](Words arguments) {
    arguments.insert(arguments.end(), {"-p", std::to_string(parent.pid()), "--duration", "1s"});
    const Blame blame(arguments);
    std::map<std::string, double> parts;
    for (const Json& sleep : blame.json.at("sleeps"))
      parts[formatted("{} {}", sleep.at("cause").get<std::string>(), sleep.at("operation").dump())] +=
          sleep.at("ns").get<double>() / blame.json.at("duration_ns").get<double>();
    return parts;
  };
  const auto all = testing::DoubleNear(1, 0.01);
  EXPECT_THAT(sleeps_of({}), testing::ElementsAre(testing::Pair(R"(child "wait4")", all)));
  const auto tree = sleeps_of({"--tree"});
  EXPECT_THAT(tree, Contains(testing::Pair(R"(child "wait4")", all)));
  EXPECT_THAT(tree, Contains(testing::Pair(R"(pipe "read")", all)));
  EXPECT_THAT(tree, Contains(testing::Pair(R"(timer "clock_nanosleep")", testing::Gt(0.05))));

  for (const bool is_tree : {false, true}) {
    Words arguments{R"(comm == "napper" || syscall == wait4)", "-p", std::to_string(parent.pid()),
                    "--duration", "300ms"};
    if (is_tree) arguments.emplace_back("--tree");
    const Recording recording(arguments);
    EXPECT_EQ(recording.weight([](const report::Row& row) { return row.comm == "napper"; }) > 0, is_tree)
        << recording;
    EXPECT_GT(recording.weight(
                  [](const report::Row& row) { return row.operation == "wait4" && row.cause == "child"; }),
              0U)
        << recording;
  }
}

[[gnu::noinline]] void write_the_bulk(int file) {
  static const std::string bulk(16 << 20, 'x');
  std::ignore = ::pwrite(file, bulk.data(), bulk.size(), 0);
}

[[gnu::noinline]] void write_one_byte(int file) { std::ignore = ::write(file, "x", 1); }

bool is_called_from(const Json& holder, std::string_view function) {
  return holder.at("user_stack").dump().find(function) != std::string::npos;
}

/// On one CPU a waiter sleeps, and on two it spins.
void expect_callers_of_holders(bool shares_a_cpu) {
  const Scratch scratch;
  const Fd file{::open(scratch.write("log", "").c_str(), O_WRONLY | O_CLOEXEC)};
  const auto pausing = [&](void (*step)(int)) {
    return [&, step] {
      if (shares_a_cpu) pin_to_cpu(0);
      step(file.get());
      ::usleep(500);
    };
  };
  // The second holds the file's position while it waits for the first, which holds its inode.
  const Process writer(looping("writer", pausing(write_the_bulk))),
      middle(looping("middle", pausing(write_one_byte)));
  const Process victim(looping("victim", pausing([](int shared) { ::lseek(shared, 0, SEEK_SET); })));

  const Blame blame({"-g", "-p", formatted("{},{}", victim.pid(), middle.pid()), "--duration", "2s"});
  std::map<std::string, double> all, with_caller;
  for (const Json& lock : blame.json.at("locks")) {
    for (const Json& holder : lock.at("holders")) {
      const bool is_writer = holder.at("comm") == "writer";
      // Whether the second spins or sleeps depends on how many CPUs there are.
      const std::string comm = holder.at("comm"), state = holder.at("state"),
                        who = is_writer || shares_a_cpu ? formatted("{} {}", comm, state) : comm;
      all[who] += holder.at("blamed_ns").get<double>();
      if (is_called_from(holder, is_writer ? "write_the_bulk" : "write_one_byte"))
        with_caller[who] += holder.at("blamed_ns").get<double>();
      EXPECT_FALSE(is_called_from(holder, is_writer ? "write_one_byte" : "write_the_bulk")) << holder;
    }
  }
  for (const char* who : {"writer running", shares_a_cpu ? "middle sleeping" : "middle"})
    EXPECT_GT(with_caller[who], 0.9 * all[who]) << who << Json(all) << blame;
}

TEST(UserStacks, ComeWithHoldersOnTheCpuAndOffIt) { expect_callers_of_holders(true); }

TEST(NativeUserStacks, ComeWithHoldersThatSpin) { expect_callers_of_holders(false); }

TEST(NativeUserStacks, AreKeptInARecording) {
  const Scratch scratch;
  const Stall stall({"stuck"});
  const Blame blame({"-g", "-p", stall.victim(), "--duration", "200ms", "-o", scratch.path("data")});
  Words frames = blame.holder().at("user_stack");
  ASSERT_THAT(frames, testing::Contains("main"));
  std::ranges::reverse(frames);
  EXPECT_THAT(must_run({lockfilter_path, "report", "-i", scratch.path("data"), "--format", "folded"}),
              testing::HasSubstr(";sleeper;sleeping;" + join(frames, ";") + ";"));
}

TEST(NativeProgress, IsShownOnlyOnATerminalAndThenErased) {
  const Stall stall({"stuck"});
  const std::string command = formatted("{} blame -p {} --duration 600ms", lockfilter_path, stall.victim());
  EXPECT_THAT(must_run({"script", "-qec", command, "/dev/null"}),
              testing::ContainsRegex("watching: [01] s of 1\033.K\r\r\033.K.*cause: sleeper"));
  EXPECT_THAT(run({"sh", "-c", command}).err, testing::Not(testing::HasSubstr("\033")));
}

TEST(UserStacks, ComeWithAHolderThatNeverWakes) {
  const Stall stall({"stuck"});
  const Blame blame({"-g", "-p", stall.victim(), "--duration", "300ms"});
  EXPECT_TRUE(is_called_from(blame.holder(), "splice") && is_called_from(blame.holder(), "main")) << blame;
  EXPECT_EQ(blame.lock().at("class"), "pipe_inode_info::mutex");
  EXPECT_EQ(blame.holder().at("cause"), "peer");
  EXPECT_THAT(run_lockfilter({"blame", "-g", "--by", "tid", "-p", stall.victim(), "--duration", "300ms"}).out,
              testing::ContainsRegex(
                  "sleeper.[0-9]+. thread [0-9]+[^\n]*splice\n[^\n]*peer[^\n]*\n +from splice < "));
}

}  // namespace
}  // namespace lockfilter::test
