#pragma once

#include "blame/user_stacks.hpp"
#include "filter/attach/process_memory.hpp"
#include "waits/kernel.hpp"

namespace lockfilter::blame {

struct IdleFutex {
  Address key = 0;
  /// Not if it goes by a stack that was read later, when the wait may have been over.
  bool is_certain = true;
};

/// Names the locks that futexes are words of.
class Futexes {
 public:
  explicit Futexes(UserStacks& stacks) : stacks_(stacks) {}

  /// The sighting's bytes are an lf_futex_sighting.
  waits::ObjectPtr describe(const session::Sighting& sighting, waits::ObjectPtr before);
  /// Those that have turned out to be no locks since the last call.
  std::vector<IdleFutex> take_idle() { return std::exchange(idle_, {}); }

 private:
  UserStacks& stacks_;
  ProcessVariables variables_;
  std::vector<IdleFutex> idle_;
};

/// Whether a futex's waiter is taking a lock. `functions` are those of its user stack, leaf first.
bool is_taking_lock(const std::vector<std::string>& functions);

}  // namespace lockfilter::blame
