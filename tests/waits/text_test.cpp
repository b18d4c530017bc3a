#include "waits/text.hpp"

#include "tests/waits/replay.hpp"

namespace lockfilter::waits {
namespace {

using Text = Replay;

TEST_F(Text, GoesFromTheLockToItsHoldersToWhatTheyDid) {
  slab_cache = "filp";
  ledger->add(lf_waiter_stack{LF_WAITER_STACK, mutex, frames({"mutex_lock", "rename"})});
  for (std::uint64_t time = 1; time <= 6; ++time) {
    lf_lock_sample found = owner(mutex, time, a, LF_SLEEPING);
    found.awaited = {rwsem.address, LF_RWSEM_WRITE, 42};
    ledger->add(found);
  }
  ledger->add(absence(a, 0, 6, "read"));
  for (std::uint64_t time = 7; time <= 9; ++time) {
    ledger->add(owner(mutex, time, a, LF_RUNNING));
    runs(a, time, "copy");
  }
  ledger->add(sample(mutex, 10, LF_HANDOFF));
  ledger->add(wait(mutex, 0, 10));
  EXPECT_EQ(
      text_of(findings(), {}),
      R"(0xffff888000002000 as mutex  in &filp  taken by rename  waited 10.0 ms in 1 wait, longest 10.0 ms
   90%  a[97]
   60%    sleeping   waiting for mmap_lock@42 in read < syscall
   30%    running    copy < syscall
   10%  handoff: the next holder had yet to run
  victims: v[118] 10.0 ms

next: lockfilter record -a -g 'lock_blocking(0xffff888000002000 as mutex)'
)");
}

TEST_F(Text, SaysWhyAHolderIsUnknownAndSuggestsOnlyWhatTheKernelAllows) {
  ledger->add(sample(rwsem, 1, LF_NAMED_BY_RELEASE));
  const Findings stuck = findings({wait(rwsem, 0, 1)});
  EXPECT_THAT(
      text_of(stuck, {"-a", true}),
      testing::AllOf(testing::HasSubstr("100%  unknown: a holder that had not let go by the end"),
                     testing::EndsWith("next: lockfilter blame --lock '0xffff888000001000 as rwsem' -a\n")));
  EXPECT_THAT(text_of(stuck, {"-a", false}),
              testing::EndsWith("'lock_waiting(0xffff888000001000 as rwsem)'\n"));
}

}  // namespace
}  // namespace lockfilter::waits
