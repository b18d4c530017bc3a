// Names on Debian's kernels, with KASLR on.
#include <gmock/gmock.h>
#include <sys/syscall.h>

#include <filesystem>
#include <map>

#include "base/file.hpp"
#include "base/text.hpp"
#include "filter/attach/hooks.hpp"
#include "filter/compile/internals.hpp"
#include "kallsyms/catalog.hpp"
#include "tests/held/judge.hpp"
#include "tests/held/truth.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/scratch.hpp"

namespace lockfilter::test {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::IsEmpty;

Program compile_lock(const std::string& lock, const Kernel& kernel = guest_kernel()) {
  return compile(formatted("lock_held({})", lock), kernel);
}

std::string refusal_of_filter(const std::string& filter) {
  return refusal_of([&] { compile(filter, guest_kernel()); });
}

/// One that several static locks have. It differs from kernel to kernel.
std::string shared_name() {
  const auto& symbols = Internals::machine(guest_kernel())->kernel().symbols();
  return symbols.named("hash_lock").size() > 1 ? "hash_lock" : "efi_runtime_lock";
}

/// The running kernel, less a feature, for as long as this lives.
struct Without {
  explicit Without(const char* feature) { ::setenv("LOCKFILTER_WITHOUT", feature, 1); }
  ~Without() { ::unsetenv("LOCKFILTER_WITHOUT"); }
  Kernel kernel = Kernel::running();
};

TEST(Resolve, KindsComeFromEvidenceAndNotFromSuffixes) {
  using enum LockKind;
  const std::map<std::string, LockKind> kinds{
      {"sort_mutex", mutex},
      {"oom_lock", mutex},
      {"namespace_sem", rwsem},
      {"console_sem", semaphore},
      {"tasklist_lock", rwlock},
      {"cgroup_threadgroup_rwsem", percpu_rwsem},
      {"cpu_hotplug_lock", percpu_rwsem},
      {"dup_mmap_sem", percpu_rwsem},
      {"css_set_lock", spinlock},
      {"fsnotify_mark_srcu", srcu},
      {"truth:rt_a", rt_mutex},
      {"raw_a", is_realtime() ? raw_spinlock : spinlock},
  };
  for (const auto& [name, kind] : kinds) {
    const Program program = compile_lock(name);
    EXPECT_EQ(program.locks().at(0).kind, kind) << name;
    EXPECT_EQ(program.locks().at(0).evidence, kind == percpu_rwsem ? "btf" : "call-site") << name;
    EXPECT_THAT(program.warnings(), IsEmpty()) << name;
  }
  EXPECT_THAT(compile_lock("audit_cmd_mutex").warnings(), ElementsAre(Says("audit_cmd_mutex+0")));
  EXPECT_THAT(compile_lock("audit_cmd_mutex+0").warnings(), IsEmpty());
}

TEST(Resolve, KindsThatRealtimeReportsAlikeAreRefusedThere) {
  for (const char* filter : {"lock_waiting(mutex)", "lock_waiting(rwsem):R", "lock_blocking(mutex)"}) {
    if (is_realtime()) {
      EXPECT_THAT(refusal_of_filter(filter), Says("exit 4", "PREEMPT_RT", "(any)"));
    } else {
      EXPECT_EQ(refusal_of_filter(filter), "no refusal");
    }
  }
  for (const char* filter :
       {"lock_waiting(semaphore)", "lock_waiting(rt-mutex)", "lock_waiting(cgroup_mutex)"})
    EXPECT_EQ(refusal_of_filter(filter), "no refusal");
}

TEST(Resolve, WhatWouldMatchOtherLocksTooIsRefused) {
  EXPECT_THAT(refusal_of_filter("lock_held(futex_hash_bucket::lock)"), Says("exit 4", "any other lock"));

  // A cache that was merged into another is a link in sysfs, and has no line of its own.
  const std::string caches = read_file("/proc/slabinfo");
  const auto merged =
      std::ranges::find_if(std::filesystem::directory_iterator("/sys/kernel/slab"),
                           std::filesystem::directory_iterator(), [&](const auto& entry) {
                             const std::string name = entry.path().filename();
                             return entry.is_symlink() && name.find('-') == std::string::npos &&
                                    caches.find(formatted("\n{} ", name)) == std::string::npos;
                           });
  ASSERT_NE(merged, std::filesystem::directory_iterator());
  EXPECT_THAT(refusal_of_filter(formatted("lock_held(&{})", merged->path().filename().string())),
              Says("exit 4", "has merged", "slab_nomerge"));
}

TEST(Resolve, WhatIsNoLockIsRefused) {
  EXPECT_THAT(refusal_of_filter("lock_held_read(cgroup_mutex)"), Says("exit 2", "no read mode"));
  EXPECT_THAT(refusal_of_filter("lock_held_read(rq_lock)"), Says("exit 2", "no read mode"));
  EXPECT_THAT(refusal_of_filter("lock_held(cgroup_mutx)"), Says("exit 2", "did you mean cgroup_mutex"));
  EXPECT_THAT(refusal_of_filter("lock_held(schedule)"), Says("exit 2", "a function"));
  EXPECT_THAT(refusal_of_filter("lock_held(jiffies)"), Says("exit 2", "not known to be a lock", "as mutex"));
  EXPECT_THAT(refusal_of_filter("lock_held(uprobes_mmap_mutex)"), Says("not known to be a lock"));
  EXPECT_THAT(refusal_of_filter("lock_held(0x7b)"), Says("exit 2", "not a kernel address"));
  EXPECT_THAT(refusal_of_filter("lock_held(&cgroup_mutex)"), Says("exit 2", "slab caches", "drop the &"));
  EXPECT_THAT(refusal_of_filter("lock_held(&dentri)"), Says("did you mean dentry"));
  EXPECT_THAT(refusal_of_filter(formatted("lock_held({})", shared_name())),
              testing::ContainsRegex(formatted("named {}: 0xffff.*, 0xffff", shared_name())));
  EXPECT_THAT(refusal_of_filter("lock_held(cgroup_mutex as rwsem)"),
              Says("exit 2", "uses cgroup_mutex as a mutex"));
  EXPECT_THAT(refusal_of_filter("lock_held(runqueues)"), Says("per-CPU"));
  EXPECT_THAT(refusal_of_filter("lock_held(nosuch:lock)"), Says("no module nosuch"));
}

TEST(Resolve, OnlyWhatTheFilterNeedsIsHooked) {
  const auto hooks = [](const char* filter) {
    return Hooks::attach_points(*Internals::plan(compile(filter, guest_kernel())));
  };
  EXPECT_THAT(hooks("lock_held(oom_lock) || lock_held(namespace_sem):W || lock_held(rcu):R"), IsEmpty());
  EXPECT_THAT(hooks("lock_blocking(rtnl_mutex)"), IsEmpty());
  EXPECT_THAT(hooks("lock_blocking(mutex)"),
              ElementsAre("sched_process_exit", "contention_end", "contention_begin"));
  EXPECT_THAT(hooks("lock_held(namespace_sem):R"),
              ElementsAre("sched_process_free", "up_read", "down_read", "down_read_interruptible",
                          "down_read_killable", "down_read_trylock", "downgrade_write"));
  EXPECT_EQ(hooks("lock_held(css_set_lock) || lock_held(tasklist_lock):W").empty(), is_realtime());
}

TEST(Resolve, AClockCannotSeeALockThatIsTakenWithInterruptsOff) {
  Filter filter(compile_lock("irq_a"));
  const Fd clock = open_event(software_event(PERF_COUNT_SW_CPU_CLOCK, 1'000'000));
  EXPECT_THAT(refusal_of([&] { return filter.attach(clock.get()); }),
              is_realtime() ? Says("no", "refusal") : Says("cannot see lock_held(irq_a)", "PMU event"));
}

TEST(Resolve, ListedNamesCompileToTheSameLock) {
  const auto [locks, warnings] = guest_kernel().locks();
  EXPECT_THAT(warnings, IsEmpty());
  EXPECT_GT(locks.size(), 550);
  EXPECT_THAT(locks, Contains(testing::Field(&Lock::name, "truth:mutex_a")));
  EXPECT_THAT(locks, Contains(testing::Field(&Lock::name, "audit_cmd_mutex+0")));
  EXPECT_THAT(guest_kernel().locks(shared_name()).locks,
              testing::Each(testing::Field(&Lock::name, Says("0xffff"))));
  for (const Lock& lock : locks) {
    if (lock.name != "truth:mutex_a" && lock.name != "audit_cmd_mutex+0") continue;
    EXPECT_THAT(kallsyms::locks_at(Internals::machine(guest_kernel())->kernel(), *lock.address),
                ElementsAre(testing::Field(&Lock::name, lock.name)));
  }
  // Each scans the kernel's text, which is slow under emulation. tests/bench/locks.sh compiles them all.
  for (std::size_t i = 0; i < locks.size(); i += 60) {
    const Lock compiled = compile_lock(locks[i].name).locks().at(0);
    EXPECT_EQ(compiled.address, locks[i].address) << locks[i].name;
    EXPECT_EQ(compiled.kind, locks[i].kind) << locks[i].name;
  }
}

TEST(Resolve, WithoutVariablesOnlyWellKnownLocksHaveNamesUnlessThereIsAMap) {
  const auto& symbols = Internals::machine(guest_kernel())->kernel().symbols();
  const Without variables("variables");
  ASSERT_FALSE(Internals::machine(variables.kernel)->kernel().symbols().lists_variables());
  EXPECT_EQ(compile_lock("tasklist_lock", variables.kernel).locks().at(0).kind, LockKind::rwlock);
  EXPECT_THAT(refusal_of([&] { compile_lock("sort_mutex", variables.kernel); }),
              Says("exit 4", "CONFIG_KALLSYMS_ALL", "--system-map"));

  // A System.map, from a boot without KASLR.
  const Address slide = symbols.unique("_stext")->address - 0xffff'ffff'8100'0000;
  std::string map;
  for (const kallsyms::Symbol& symbol : symbols.all()) {
    if (!symbol.module.empty() || !lf_may_be_static_address(symbol.address)) continue;
    map.append(hex(symbol.address - slide), 2)
        .append(symbol.is_function ? " T " : " D ")
        .append(symbol.name) += '\n';
  }
  const Scratch scratch;
  const Kernel mapped = Kernel::running(scratch.write("System.map", map));
  EXPECT_EQ(compile_lock("sort_mutex", mapped).locks().at(0).address, symbols.unique("sort_mutex")->address);
}

TEST(Resolve, WithoutTheKernelsCodeNamesDecideWithAWarning) {
  const Without code("code");
  const Program program = compile_lock("cgroup_mutex", code.kernel);
  EXPECT_EQ(program.locks().at(0).evidence, "name");
  EXPECT_THAT(program.warnings(), ElementsAre(Says("only BTF and names"), Says("ends in _mutex")));
  EXPECT_THAT(refusal_of([&] { compile_lock("oom_lock", code.kernel); }), Says("not known to be a lock"));
  EXPECT_EQ(compile_lock("oom_lock as mutex", code.kernel).locks().at(0).evidence, "stated");
}

TEST(Resolve, ALockIsUndecidedOnceItsModuleIsUnloaded) {
  Judge judge({"lock_held(truth:mutex_a)"});
  const std::string script = "look=0 mutex_a.take look=1 mutex_a.drop";
  EXPECT_EQ(judge.verdicts("lock_held(truth:mutex_a)", script), "FT");
  EXPECT_THAT(judge.filter().warnings(), IsEmpty());
  reload_module();  // Most likely to the same address.
  EXPECT_EQ(judge.verdicts("lock_held(truth:mutex_a)", script), "??");
  EXPECT_THAT(judge.filter().warnings(), ElementsAre(Says("module truth was unloaded")));
}

}  // namespace
}  // namespace lockfilter::test
