// The part of blame's text that is about other sleeps than those for locks.
#pragma once

#include "stalls/output/advice.hpp"

namespace lockfilter::stalls {

class SleepText {
 public:
  SleepText(const Times& times, std::uint64_t duration_ns, const Circumstances& circumstances);

  /// A tree for each wait that tasks have ended, then the other sleeps, and one line for the idle threads.
  std::string text(bool is_beside_locks) const;
  /// The heaviest root of the longest stall, with the waiting of all that stall. Nothing if there is none.
  std::optional<Chain> main_chain() const;
  /// The command that counts the longest wait which may be idle. Empty if there is none.
  std::string next_command() const;

 private:
  /// The sleeps of the threads of one name, for one thing.
  struct Group {
    std::vector<const Sleep*> sleeps;
    std::uint64_t ns = 0, longest_ns = 0;

    const Sleep& first() const { return *sleeps.front(); }
    bool has_tree() const;
  };

  std::string tree_text(const Group& group) const;
  std::string others_text(const std::vector<const Sleep*>& sleeps, std::size_t rows) const;
  std::string idle_text() const;
  /// The whole target as one link, if it spends most of its time queued behind other processes.
  std::optional<Link> wait_for_cpu() const;
  std::string cpu_text() const;

  const Times& times_;
  std::uint64_t duration_ns_;
  const Circumstances& circumstances_;
  std::vector<Group> groups_;  ///< Those that are neither idle nor negligible. Stalls come first.
};

}  // namespace lockfilter::stalls
