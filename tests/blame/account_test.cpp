// The arithmetic of blame.
#include <gmock/gmock.h>

#include "profile/blame/account.hpp"

namespace lockfilter::blame {
namespace {

using testing::ElementsAre;
using testing::Pair;

const Cause runner{LF_RUNNING}, sleeper{LF_SLEEPING}, nobody{};

TEST(NativeAccount, SharesAddUpExactly) {
  const Account account{.wait_ns = 100, .sampled_ns = {{runner, 30}, {sleeper, 30}, {{LF_HANDOFF}, 30}}};
  EXPECT_THAT(account.divide(),
              ElementsAre(Pair(runner, 33), Pair(sleeper, 34), Pair(Cause{LF_HANDOFF}, 33)));
}

TEST(NativeAccount, WhatSamplesCannotSupportIsUnknown) {
  Account account{.wait_ns = 100};
  EXPECT_THAT(account.divide(), ElementsAre(Pair(nobody, 100)));
  account.sampled_ns = {{runner, 10}};
  EXPECT_THAT(account.divide(), ElementsAre(Pair(runner, 20), Pair(nobody, 80)));
  account.is_spinning_lock = true;
  EXPECT_THAT(account.divide(), ElementsAre(Pair(runner, 10), Pair(nobody, 90)));
  account.unsampled_ns = 95;
  EXPECT_THAT(account.divide(), ElementsAre(Pair(runner, 5), Pair(nobody, 95)));
}

}  // namespace
}  // namespace lockfilter::blame
