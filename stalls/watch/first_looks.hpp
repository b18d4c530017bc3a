#pragma once

#include "stalls/attribution/explained_waits.hpp"
#include "stalls/watch/scanner.hpp"

namespace lockfilter::stalls::watch {

/// A long wait can end before a snapshot of all tasks is done. So its task alone is looked at first, and what
/// that shows stands in, with no holder, if nothing better comes.
class FirstLooks {
 public:
  /// `find_waits` is snapshot::find_waits(), for a table of those tasks.
  FirstLooks(std::uint64_t over_ns, TaskScanner& scanner,
             std::function<Snapshot(std::vector<Address> tasks)> find_waits)
      : over_ns_(over_ns), scanner_(scanner), find_waits_(std::move(find_waits)) {}

  /// The scanner's waiters must be known to have waited until `now`.
  void update(std::uint64_t now, bool hooks_time_locks);
  /// That thread's wait between those times needs no stand-in.
  void settle(std::uint32_t tid, std::uint64_t began, std::uint64_t ended);

  struct Ended {
    std::vector<ExplainedWait> waits;
    std::size_t lost = 0;  ///< Those that were over before they could be looked at.
  };
  /// The long waits that have ended and were never settled. With `is_last_call`, also those that go on.
  Ended take_ended(bool is_last_call = false);

 private:
  struct LongWait {
    std::uint64_t lasted_until = 0;
    bool needs_look = true;
    std::unique_ptr<ExplainedWait> stand_in;
  };

  void look_at(const std::map<std::uint32_t, std::uint64_t>& began, std::uint64_t now);

  const std::uint64_t over_ns_;
  TaskScanner& scanner_;
  const std::function<Snapshot(std::vector<Address>)> find_waits_;
  std::map<std::pair<std::uint32_t, std::uint64_t>, LongWait> waits_;  ///< By thread ID and start.
};

}  // namespace lockfilter::stalls::watch
