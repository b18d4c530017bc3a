#include "stalls/output/remedies.hpp"

#include <gmock/gmock.h>

#include "base/file.hpp"
#include "stalls/output/json.hpp"

namespace lockfilter::stalls {
namespace {

NamedLock lock_in(const std::string& lock_class, LockKind kind, const std::string& object = "") {
  return {{0xffff888000001000, kind},
          "",
          std::make_shared<kernel::LockObject>(kernel::LockObject{lock_class, object})};
}

NamedLock static_lock(const std::string& name) { return {{0xffffffff82000000}, name}; }

const NamedLock mmap_lock{{0xffff888000001000, LockKind::rwsem, 1}};

/// app[1] waits for the lock, and job[2] holds it.
Chain behind(const NamedLock& lock, Cause cause, const std::string& object = "", const std::string& call = "",
             const std::string& function = "") {
  Chain chain{.links = {{.task = {"app", 1, 1}, .state = State::sleeping}, {.task = {"job", 2, 2}}}};
  chain.links[0].wait_for(lock, false);
  Link& root = chain.links[1];
  root.cause = cause;
  root.cause_object = object;
  root.operation.name = call;
  root.stack = {{0, function}};
  return chain;
}

/// It is the same once the chain has been saved and read back.
std::string advice_for(const Chain& chain) {
  const Report saved = from_json(to_json({.command = Report::Command::why, .stuck = {Stuck::behind(chain)}}));
  EXPECT_EQ(remedy_for(saved.stuck.at(0).chain), remedy_for(chain));
  return remedy_for(chain);
}

TEST(Remedies, EveryCauseThatTellsSomethingHasOne) {
  for (std::size_t i = 0; i < std::size(report::cause_names); ++i) {
    const auto cause = static_cast<Cause>(i);
    Chain chain = behind(lock_in("futex", LockKind::futex), cause, "/thing");
    chain.links[1].limit = {"/thing", "memory.high", "1"};
    EXPECT_EQ(advice_for(chain).empty(), cause == Cause::lock) << name_of(cause);
  }
}

TEST(Remedies, ALimitComesBeforeTheLockAndTheLockBeforeTheCause) {
  EXPECT_EQ(advice_for(behind(mmap_lock, Cause::cpu_quota, "/mon", "read", "show_smaps_rollup")),
            "raise cpu.max of /mon, or limit it with cpu.weight instead");
  EXPECT_THAT(advice_for(behind(mmap_lock, Cause::cpu, "", "read", "show_smaps_rollup")),
              testing::StartsWith("have job[2] read smaps and numa_maps less often"));
  EXPECT_THAT(advice_for(behind(static_lock("cgroup_mutex"), Cause::rcu)),
              testing::HasSubstr("favordynmods"));
  EXPECT_THAT(advice_for(behind(static_lock("some_mutex"), Cause::rcu)), testing::HasSubstr("rcu_expedited"));
  EXPECT_EQ(advice_for(
                behind(lock_in("inode::i_rwsem", LockKind::rwsem, "/srv"), Cause::disk, "vda", "getdents64")),
            "have job[2] list /srv less often, or split that folder up");
}

TEST(Remedies, NameTheLimitThatWasHitAndTheUserOfAResource) {
  Chain chain = behind(mmap_lock, Cause::io_limit, "/batch");
  chain.links[1].limit = {"/batch", "io.max", "wbps=1"};
  EXPECT_EQ(advice_for(chain), "raise io.max of /batch, or move the process out of /batch");
  chain.links[1].limit.file = "io.cost";
  EXPECT_EQ(advice_for(chain), "raise io.weight of /batch");

  EXPECT_EQ(advice_for(behind(mmap_lock, Cause::cpu_quota, "", "read", "show_smap")),
            "raise that limit, on the cgroup of job[2] or on one above it");

  chain = behind(mmap_lock, Cause::no_cpu);
  EXPECT_THAT(advice_for(chain), testing::StartsWith("raise the priority or the cpu.weight of job[2]"));
  chain.links[1].users = {{.comm = "hog", .pid = 3, .percent = 90}};
  EXPECT_THAT(advice_for(chain), testing::StartsWith("lower the priority or the cpu.weight of hog[3]"));
}

TEST(Remedies, ThereIsNoneWithoutGroundsAndAGuessIsHedged) {
  EXPECT_EQ(advice_for(behind(static_lock("some_mutex"), Cause::cpu)), "");
  Chain chain = behind(mmap_lock, Cause::cpu, "", "read", "show_smap");
  chain.links.pop_back();
  chain.links[0].stack = {{0, "show_smaps_rollup"}};
  EXPECT_EQ(advice_for(chain), "") << "a victim is no holder";

  chain = behind(mmap_lock, Cause::reclaim);
  chain.links[1].evidence = LF_BY_STACK;
  EXPECT_THAT(advice_for(chain), testing::StartsWith("if so, free some memory"));
  chain.may_be_idle = true;
  EXPECT_EQ(advice_for(chain), "");
}

TEST(Remedies, ANameStaysTextInACommandAndIsNotFilledInAgain) {
  EXPECT_EQ(advice_for(behind(mmap_lock, Cause::frozen, "/a ROOT; reboot\n")),
            R"(thaw it with fsfreeze -u '/a ROOT; reboot\x0a', unless a snapshot is still being taken)");
}

TEST(Remedies, TheGuideHasTheSameTables) {
  EXPECT_TRUE(read_file(LOCKFILTER_SOURCE_DIR "/docs/guide/remedies.md").ends_with(remedies_in_markdown()))
      << "docs/guide/remedies.md must end in:\n"
      << remedies_in_markdown();
}

}  // namespace
}  // namespace lockfilter::stalls
