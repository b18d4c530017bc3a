// The arithmetic of blame, and its bounds.
#include "tests/waits/replay.hpp"

namespace lockfilter::stalls {
namespace {

using Shares = std::map<unsigned, double>;

Shares shares_by_state(const Account& account) {
  Shares shares;
  for (const auto& [holder, share] : account.divide()) shares[holder.state] = share.ns;
  return shares;
}

TEST(Account, SharesAddUpExactly) {
  const Account account{.wait_ns = 100,
                        .sampled = {{{{LF_RUNNING}}, {30}}, {{{LF_SLEEPING}}, {30}}, {{{LF_HANDOFF}}, {30}}}};
  EXPECT_EQ(shares_by_state(account), (Shares{{LF_RUNNING, 33}, {LF_SLEEPING, 34}, {LF_HANDOFF, 33}}));
}

TEST(Account, WhatSamplesCannotSupportIsUnknown) {
  Account account{.wait_ns = 100};
  EXPECT_EQ(shares_by_state(account), (Shares{{LF_UNKNOWN_HOLDER, 100}}));
  account.add({{LF_RUNNING}}, {10});
  EXPECT_EQ(shares_by_state(account), (Shares{{LF_RUNNING, 20}, {LF_UNKNOWN_HOLDER, 80}}));
  account.is_spinning_lock = true;
  EXPECT_EQ(shares_by_state(account), (Shares{{LF_RUNNING, 10}, {LF_UNKNOWN_HOLDER, 90}}));
  account.unsampled_ns = 95;
  EXPECT_EQ(shares_by_state(account), (Shares{{LF_RUNNING, 5}, {LF_UNKNOWN_HOLDER, 95}}));
}

TEST(Accounts, WhenFullTheyForgetTheLeastAndStillTakeInWhatIsNew) {
  Accounts accounts({.locks = 8, .holders = 8, .victims = 8});
  const LockId first{1};
  for (std::uint32_t tid = 1; tid <= 100; ++tid) {
    accounts.add_holder(first, {{LF_RUNNING, {tid, tid}}}, {1.0 * tid}, 1);
    accounts.add_waits(first, {}, {.count = 1, .total = tid, .waiter = {.tid = tid}}, false);
  }
  const Account& account = accounts.all().at(first);
  EXPECT_LE(account.sampled.size(), 8U);
  EXPECT_EQ(account.divide().at({{LF_RUNNING, {100, 100}}}).ns, 100);
  EXPECT_EQ(accounts.forgotten_holders() + account.sampled.size() - 1, 100U);
  EXPECT_LE(account.victims.size(), 8U);
  EXPECT_EQ(account.victims.rbegin()->second, 100U);

  for (Address address = 2; address < 102; ++address)
    accounts.add_waits({address}, {}, {.count = 1, .total = 1}, false);
  std::uint64_t kept_ns = 0;
  for (const auto& [lock, each] : accounts.all()) kept_ns += each.wait_ns;
  EXPECT_LE(accounts.all().size(), 8U);
  EXPECT_TRUE(accounts.all().contains(first));
  EXPECT_EQ(kept_ns + accounts.forgotten_ns(), 5050U + 100);
}

}  // namespace
}  // namespace lockfilter::stalls
