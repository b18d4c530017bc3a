// An incident is the long waits that have one root and go on at one time.
#pragma once

#include <list>

#include "stalls/attribution/explained_waits.hpp"

namespace lockfilter::stalls {

/// An incident as it stands at one time.
struct IncidentVersion {
  std::uint64_t number = 0;  ///< The same for each of its versions.
  bool is_first = true;
  /// Whether it is a lone waiter for a file lock whose holder is not stalled. That may be meant to last.
  bool is_standby = false;
  std::uint64_t began = 0;  ///< By CLOCK_MONOTONIC.
  Report report;            ///< It lacks what is known only as it is saved, such as its ID and its host.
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

  /// The incidents that no more waits can join, and the hangs that are due to be saved again. With
  /// `is_last_call`, all.
  std::vector<IncidentVersion> take_due(std::uint64_t now, bool is_last_call = false);
  std::size_t count() const { return groups_.size(); }

 private:
  struct Group {
    std::uint64_t number = 0;  ///< 0 until its first version.
    std::uint64_t began = UINT64_MAX, ended = 0, next_version = 0;
    std::list<ExplainedWait> waits;
    std::size_t open_waits = 0, waits_left_out = 0;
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
  IncidentVersion version_of(Group& group, bool is_over);

  std::uint64_t over_ns_;
  Groups groups_;
  std::map<std::uint32_t, Place> open_;  ///< By thread ID.
  std::uint64_t numbers_ = 0;
};

}  // namespace lockfilter::stalls
