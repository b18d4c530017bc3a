#pragma once

#include <deque>
#include <unordered_map>

#include "profile/blame/account.hpp"

namespace lockfilter::blame {

/// Joins the kernel's reports into an account for each lock, in bounded memory.
class Ledger {
 public:
  struct LongWait {
    LockKey lock;
    std::uint64_t ended = 0;
    Account account;
  };

  /// If `one_by_one`, each tally is one long wait, and is explained only by what was seen during it.
  Ledger(const LockNames& names, const Functions& functions, bool one_by_one)
      : names_(names), functions_(functions), one_by_one_(one_by_one) {}

  void add(const lf_tally& tally);
  void add(const lf_sighting& sighting);
  /// A holder's.
  void add(const lf_stack& stack);

  /// Whether a long wait has ended, and a stack that would explain it has not come.
  bool wants_stacks() const;
  /// Enters the long waits that have ended in the accounts, and returns them.
  std::vector<LongWait> settle_long_waits();
  /// Enters the sightings whose stacks have not come.
  void give_up_on_stacks();

  const std::map<LockKey, Account>& accounts() const { return accounts_; }
  /// The waiting for locks that were dropped to make room.
  std::uint64_t forgotten_ns() const { return forgotten_ns_; }
  /// Samples whose holder or stack there was no room for.
  std::uint64_t forgotten_samples() const { return forgotten_samples_; }

 private:
  /// One or more sightings of the same thing.
  struct Charge {
    LockKey lock;
    Cause cause;
    std::uint64_t begin = 0, end = 0, samples = 0;
    double span = 0, waiting = 0;  ///< For one waiter, and for all.
  };
  /// A holder while its stack stays the same.
  struct Appearance {
    std::uint64_t moment = 0;
    const Stack* stack = nullptr;
    std::vector<Charge> charges;  ///< Until the stack comes.
  };
  struct PastCharge {
    Charge charge;
    std::uint64_t entered = 0;  ///< No earlier one ends after this.
  };

  Account& account_for(const LockKey& lock);
  void forget_least_locks();
  Appearance& appearance_of(std::uint64_t task, std::uint64_t moment);
  const Stack* intern(const lf_stack& stack);
  void enter(Appearance& appearance);
  void enter(const Charge& charge);
  void credit(Account& account, const Cause& cause, double nanoseconds);
  void enter(const LockKey& lock, const lf_tally& tally);
  Account explain(const LockKey& lock, const lf_tally& wait) const;

  const LockNames& names_;
  const Functions& functions_;
  bool one_by_one_;
  std::map<LockKey, Account> accounts_;
  std::map<Stack, Stack> stacks_;  ///< By the starts of their functions.
  std::unordered_map<std::uint64_t, Appearance> appearances_;
  std::vector<lf_tally> ended_;
  std::deque<PastCharge> history_;
  std::uint64_t history_start_ = 0;
  std::size_t cause_count_ = 0, victim_count_ = 0;
  std::uint64_t forgotten_ns_ = 0, forgotten_samples_ = 0;
};

}  // namespace lockfilter::blame
