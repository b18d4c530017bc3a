// Passes over a few chosen tasks, which watch makes while a snapshot of all would take too long.
#include "stalls/sample/live_kernel.hpp"
#include "stalls/snapshot/builder.hpp"
#include "tests/support/disk.hpp"
#include "tests/watch/scene.hpp"

namespace lockfilter::test {
namespace {

namespace snapshot = stalls::snapshot;

class Passes : public testing::Test {
 protected:
  void SetUp() override {
    reader.load();
    reader.use_addresses_of(*machine);
  }

  Address task_numbered(pid_t tid) const {
    const std::vector<lf_task_view> tasks = reader.tasks();
    const auto found = std::ranges::find(tasks, tid, [](const lf_task_view& task) { return task.id.tid; });
    return found != tasks.end() ? found->task : throw std::runtime_error("there is no such task");
  }

  /// `wanted` is its operation, the class of what it waits for, and the cause. Other waits may come first.
  void expect_wait(pid_t tid, const std::string& wanted) {
    const Address task = task_numbered(tid);
    std::string found;
    eventually([&] {
      snapshot::TaskTable table(*machine, reader, kernel, kernel.object_names(), snapshot::Delay::none, {},
                                {{task}});
      for (const stalls::Snapshot::Entry& entry : snapshot::find_waits(table).entries) {
        EXPECT_THAT(entry.next, testing::IsEmpty());
        found = formatted("{} {} {}", entry.link.operation.name, entry.link.awaited_class(),
                          name_of(entry.link.cause));
      }
      return found == wanted;
    });
    EXPECT_EQ(found, wanted);
  }

  const std::shared_ptr<const LiveMachine> machine = LiveMachine::open({});
  const kernel::FollowedTarget target{{.processes = {::getpid()}}, *machine};
  snapshot::BpfReader reader{machine->kernel().types(), target};
  stalls::sample::LiveKernel kernel{*machine};
};

TEST_F(Passes, OneThatInterruptsAnotherHasOnlyItsOwnTasks) {
  const Cued cued({"futex", "1", "1", "0", "200"});
  const Address chosen = task_numbered(cued.pid());
  std::size_t interruptions = 0;
  const auto interrupt = [&] {
    const std::vector<lf_task_view> alone = reader.tasks_of({{chosen}});
    ASSERT_EQ(alone.size(), 1);
    EXPECT_EQ(alone[0].id.tid, cued.pid());
    ++interruptions;
  };
  const std::vector<lf_task_view> all = reader.tasks_of({.meanwhile = interrupt});
  EXPECT_EQ(std::ranges::count(all, cued.pid(), [](const lf_task_view& task) { return task.id.pid; }), 201);
  EXPECT_GT(interruptions, 2);
}

TEST_F(Passes, NameAWaitWithoutItsHolder) {
  for (const auto& [kind, wait] :
       {std::pair("futex", "futex futex lock"), std::pair("flock", "flock flock lock"),
        std::pair("vfork", "clone sleep child")}) {
    const Cued cued({kind, "600000"});
    cued.signal(SIGUSR1);
    expect_wait(cued.pid(), wait);
  }
  const Process writer([] {
    std::array<int, 2> ends{};
    const std::vector<char> bytes(1 << 20);
    return ::pipe(ends.data()) == 0 && ::write(ends[1], bytes.data(), bytes.size()) > 0 ? 0 : 1;
  });
  expect_wait(writer.pid(), "write peer pipe");
}

using GuestPasses = Passes;

TEST_F(GuestPasses, NameAWaitForADisk) {
  const Disk disk("ext4");
  disk.suspend();
  Callers callers([&] { disk.resume(); });
  const auto reading = [&] {
    return ::execlp("dd", "dd", formatted("if=/dev/{}", disk.device()).c_str(), "of=/dev/null",
                    "iflag=direct", "count=1", nullptr);
  };
  expect_wait(callers.add("dd", reading).pid(), "read disk disk");
}

}  // namespace
}  // namespace lockfilter::test
