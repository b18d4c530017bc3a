// User stacks in situations that take a machine of our own.
#include <filesystem>

#include "base/text.hpp"
#include "tests/unwind/stacks.hpp"

namespace lockfilter::test {
namespace {

namespace fs = std::filesystem;
using report::Row;

TEST(Stacks, AContainersDeletedFilesAreRead) {
  // Outside the container, other files have the same paths.
  const Scratch scratch;
  scratch.write("program", "not the program");
  scratch.write("libc.so.6", "not the library");
  const Process contained({"unshare", "--mount", "sh", "-c", R"(
      mount -t tmpfs none "$1" && cd "$1" && cp "$2" program && cp /lib/x86_64-linux-gnu/libc.so.6 . &&
      LD_LIBRARY_PATH=$1 exec ./program doze)",
                           "sh", scratch.path(), stacks});
  await_name(contained, "dozing");
  for (const char* name : {"program", "libc.so.6"}) {
    ASSERT_TRUE(fs::remove(formatted("/proc/{}/root{}", contained.pid(), scratch.path(name))));
  }
  const Recording recording(
      {always, "-g", "-F", "100", "-p", std::to_string(contained.pid()), "--duration", "1s"});
  EXPECT_GT(recording.samples(whole_and_through("usleep;nap;main;")), 0) << recording;
}

TEST(Stacks, NoSampleHasAnotherTasksStack) {
  ASSERT_EQ(run({"ip", "link", "set", "lo", "up"}).status, 0);
  const Recording recording({always, "-g", "-F", "500", "-m", "64M", "-e",
                             "cpu-clock,net:netif_receive_skb,syscalls:sys_enter_sendto", "--", stacks,
                             "rivals"});
  const std::map<std::string_view, std::string_view> system_calls{{"sender", "__x64_sys_sendto"},
                                                                  {"protector", "__x64_sys_mprotect"},
                                                                  {"sleeper", "__x64_sys_clock_nanosleep"}};

  std::map<std::string, std::uint64_t> seen;
  for (const report::Metric& metric : recording.profile.metrics) {
    for (const Row& row : metric.rows) {
      if (!system_calls.contains(row.comm)) continue;
      for (const auto& [task, system_call] : system_calls) {
        EXPECT_TRUE(task == row.comm || !(calls(row, task) || calls(row, system_call)))
            << row.comm << ": " << user_stack(row);
      }
      if (!calls(row, system_calls.at(row.comm)) && !metric.name.starts_with("syscalls:")) continue;
      EXPECT_TRUE(calls(row, row.comm)) << row.comm << ": " << user_stack(row);
      seen[metric.name] += row.samples;
      if (row.state == report::State::preempted) seen["preempted in a system call"] += row.samples;
      if (calls(row, "net_rx_action") && metric.is_time) seen["clock in softirq"] += row.samples;
    }
  }
  EXPECT_EQ(seen["syscalls:sys_enter_sendto"], 1500) << recording;
  EXPECT_GT(seen["net:netif_receive_skb"], 100) << recording;
  EXPECT_GT(seen["preempted in a system call"], 0) << recording;
  EXPECT_GT(seen["clock in softirq"], 0) << recording;
  EXPECT_EQ(recording.summary.at("lost") + recording.summary.at("stacks_without_kernel_part"), 0)
      << recording;
}

}  // namespace
}  // namespace lockfilter::test
