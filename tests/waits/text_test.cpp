#include <sys/syscall.h>

#include "stalls/output/text.hpp"

#include "stalls/output/loss_text.hpp"
#include "tests/waits/replay.hpp"

namespace lockfilter::stalls {
namespace {

using Text = Replay;

TEST_F(Text, GoesFromTheLockToItsHoldersToWhatTheyDid) {
  slab_cache = "filp";
  sample_waiter(mutex, frames({"mutex_lock", "rename"}));
  for (std::uint64_t time = 1; time <= 6; ++time) {
    lf_lock_sample found = owner(mutex, time, a, LF_SLEEPING);
    found.awaited = {rwsem.address, LF_RWSEM_WRITE, 42};
    attributor->add(found);
  }
  attributor->add(interval(a, 0, 6, "read"));
  for (std::uint64_t time = 7; time <= 9; ++time) {
    attributor->add(owner(mutex, time, a, LF_RUNNING));
    runs(a, time, "copy");
  }
  attributor->add(sample(mutex, 10, LF_HANDOFF));
  attributor->add(wait(mutex, 0, 10));
  EXPECT_EQ(
      text_of(findings(), {}),
      R"(0xffff888000002000 as mutex  in &filp  taken by rename  waited 10.0 ms in 1 wait, longest 10.0 ms
   90%  a[97]
     60%  lock mmap_lock@42  read < syscall
     30%  cpu        copy < syscall
   10%  handoff: the next holder had yet to run
  victims: v[118]  10.0 ms

next: lockfilter record -a -g 'lock_blocking(0xffff888000002000 as mutex)'
cause: a holds 0xffff888000002000 as mutex, and waits for mmap_lock@42, whose holder is not known
)");
}

TEST_F(Text, NamesTheFileTheOperationsAndTheDevice) {
  object = std::make_shared<kernel::LockObject>(
      kernel::LockObject{"inode::i_rwsem", "/srv/spool", R"(inode("/srv/spool")->i_rwsem)"});
  sample_waiter(rwsem, frames({"mutex_lock", "rename"}));
  for (std::uint64_t time = 1; time <= 4; ++time) attributor->add(owner(rwsem, time, a, LF_SLEEPING));
  lf_off_cpu_interval listing = interval(a, 0, 4, "read");
  listing.stack.activity = {LF_ACTIVITY_IS_KNOWN | LF_IN_SYSCALL | LF_IN_IOWAIT, SYS_getdents64};
  listing.stack.objects.super_block = 1;
  listing.stack.user_stack = 1;
  attributor->add(listing);
  lf_wait_total renaming = wait(rwsem, 0, 4);
  renaming.operation = {LF_ACTIVITY_IS_KNOWN | LF_IN_SYSCALL, SYS_rename};
  attributor->add(renaming);

  EXPECT_EQ(
      text_of(findings(), {}),
      R"(inode("/srv/spool")->i_rwsem  rwsem  waited 4.00 ms in 1 wait, longest 4.00 ms, to write in rename
  100%  a[97]  getdents64
    100%  disk vda   read < syscall
            from write < flush_log < main
  victims: v[118]  4.00 ms

next: lockfilter record -a -g 'lock_blocking(inode("/srv/spool")->i_rwsem)'
cause: a lists /srv/spool, and waits for the disk vda
try: have a[97] list /srv/spool less often, or split that folder up
)");
}

TEST_F(Text, AStalledTaskIsExplainedAndANegligibleWaitIsNotChased) {
  attributor->add(wait(mutex, 0, 2));
  ReportedSleep sleep{{.interval = interval(victim, 10, 3970, "read"),
                       .task = task(victim),
                       .kernel_state = LF_TASK_UNINTERRUPTIBLE,
                       .is_target = 1}};
  sleep.interval.stack.activity = {LF_ACTIVITY_IS_KNOWN | LF_IN_SYSCALL | LF_IN_IOWAIT, SYS_fsync};
  attributor->add(sleep);
  Report found = findings();
  found.duration_ns = 4000 * ms;
  Accounts accounts({});
  found.times = attributor->times(
      {{.on_cpu = 39 * ms, .asleep = 3960 * ms, .off_cpu_in_waits = ms}, {.in_waits = 2 * ms}}, accounts, {});
  EXPECT_EQ(found.times->running_ns, 38 * ms);

  const std::string text = text_of(found, {.title = "v[118]"});
  EXPECT_THAT(text,
              testing::StartsWith(R"(v[118]  4.00 s: 1% running, 0% runnable, 0% on locks, 99% in other sleeps

other sleeps  3.96 s
  100%  v[118]  fsync
    100%  disk       read < syscall
)"));
  EXPECT_THAT(text, testing::AllOf(testing::Not(testing::HasSubstr("next:")),
                                   testing::EndsWith("cause: v waits for a disk\n")));
  found.times->sleeps.at(0).is_idle = true;
  EXPECT_THAT(text_of(found, {.target = "-p 118", .leaves_out_children = true}),
              testing::EndsWith("next: lockfilter blame --tree -p 118\n"));
}

TEST_F(Text, SaysWhyAHolderIsUnknownAndSuggestsOnlyWhatTheKernelAllows) {
  attributor->add(sample(rwsem, 1, LF_NAMED_BY_RELEASE));
  const Report stuck = findings({wait(rwsem, 0, 1)});
  EXPECT_THAT(
      text_of(stuck, {"-a", true}),
      testing::AllOf(testing::HasSubstr("100%  unknown: a holder that had not let go by the end"),
                     testing::EndsWith("next: lockfilter blame --lock '0xffff888000001000 as rwsem' -a\n")));
  EXPECT_THAT(text_of(stuck, {"-a", false}),
              testing::EndsWith("'lock_waiting(0xffff888000001000 as rwsem)'\n"));
}

TEST(LossWarnings, AgreeWithTheirCountsAndGiveTimesAsTimes) {
  Losses losses;
  losses.untimed_waits = 1;
  losses.lost_samples = 2;
  losses.lost_wait_ns = 4'758'924'133;
  EXPECT_THAT(warnings_about(losses, "raise --over"),
              testing::ElementsAre(testing::StartsWith("1 wait was left out"),
                                   "2 samples or stacks were lost for want of room; raise --over",
                                   testing::StartsWith("4.76 s of waiting")));
}

}  // namespace
}  // namespace lockfilter::stalls
