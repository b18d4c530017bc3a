// An incident is the long waits that have one root and go on at one time.
#pragma once

#include <list>

#include "waits/explained_waits.hpp"

namespace lockfilter::waits {

/// As it stands at one time. Times are those of CLOCK_MONOTONIC.
struct Incident {
  std::uint64_t number = 0;  ///< The same for each of its versions.
  bool is_first_version = true, is_over = false;
  std::uint64_t began = 0, longest_ns = 0;
  std::size_t victims = 0;
  Findings findings;
  Chain chain;              ///< That of the root.
  std::vector<Lane> lanes;  ///< A few victims, and then the holders.
  /// Whether it is a lone waiter for a file lock whose holder is not stalled. That may be meant to last.
  bool is_standby = false;
  std::vector<std::string> warnings;

  /// What the chain's victim waited for, in words that are the same on every machine: "inode::i_rwsem",
  /// "mmap_lock", "journal".
  std::string lock_class() const;
  /// Null if nobody is known to have held that.
  const Task* root() const {
    return chain.links.size() > 1 || chain.is_cycle() ? &chain.links.back().task : nullptr;
  }
};

/// Groups long waits into incidents, and says when one is worth saving.
class Incidents {
 public:
  explicit Incidents(std::uint64_t over_ns) : over_ns_(over_ns) {}

  /// It replaces what is known of the same wait, unless that tells more.
  void add(ExplainedWait wait);
  /// The threads whose waits go on.
  std::vector<std::uint32_t> waiting() const;
  bool is_waiting(std::uint32_t tid) const { return open_.contains(tid); }
  void extend(std::uint32_t tid, std::uint64_t now);
  /// At the time to which it was last extended.
  void end(std::uint32_t tid);
  /// For every incident that is under way.
  void add_losses(const Losses& losses);
  void add_warning(const std::string& warning);

  /// Those that no more waits can join, and the hangs whose next version is due. With `is_last_call`, all.
  std::vector<Incident> take_due(std::uint64_t now, bool is_last_call = false);
  std::size_t count() const { return groups_.size(); }

 private:
  struct Group {
    std::uint64_t number = 0;  ///< 0 until its first version.
    std::uint64_t began = UINT64_MAX, ended = 0, next_version = 0;
    std::list<ExplainedWait> waits;
    std::size_t open_waits = 0;
    std::vector<std::shared_ptr<const Explanation>> explanations;  ///< The latest few.
    Losses losses;
    std::vector<std::string> warnings;
    std::size_t own_explanations = 0;
  };
  using Groups = std::list<Group>;

  struct Place {
    Groups::iterator group;
    std::list<ExplainedWait>::iterator wait;
  };

  bool belongs_in(const Group& group, const ExplainedWait& wait) const;
  void keep(Groups::iterator group, const ExplainedWait& wait);
  void note(Groups::iterator group, const ExplainedWait& wait);
  void absorb(Groups::iterator group, Groups::iterator other);
  Incident version_of(Group& group, bool is_over);

  std::uint64_t over_ns_;
  Groups groups_;
  std::map<std::uint32_t, Place> open_;  ///< By thread ID.
  std::uint64_t numbers_ = 0;
};

}  // namespace lockfilter::waits
