#pragma once

#include <set>

#include "stalls/incidents/repeats.hpp"

namespace lockfilter::stalls {

/// Groups waits into stalls, and says when an incident is worth saving.
class Incidents {
 public:
  explicit Incidents(std::uint64_t over_ns) : over_ns_(over_ns), repeats_(over_ns) {}

  /// It replaces what is known of the same wait, unless that tells more.
  void add(ExplainedWait wait);
  /// For one that nothing but scans has timed. Its task may be in a later wait by now.
  void add_stand_in(ExplainedWait wait);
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
  struct Group : Stall {
    std::uint64_t number = 0;  ///< Of its incident. 0 until that is known.
    std::uint64_t next_version = 0;
    std::size_t open_waits = 0, own_explanations = 0;
    std::vector<std::shared_ptr<const Explanation>> explanations;  ///< The latest few.
    std::set<std::pair<std::uint32_t, std::uint64_t>> in_storm;    ///< Whatever lock they wait for.
  };
  using Groups = std::list<Group>;

  struct Place {
    Groups::iterator group;
    std::list<ExplainedWait>::iterator wait;
  };

  bool belongs_in(const Group& group, const ExplainedWait& wait) const;
  bool leave_out_counted_part(ExplainedWait& wait);
  void add_new(const ExplainedWait& wait);
  void keep(Groups::iterator group, const ExplainedWait& wait);
  void note(Groups::iterator group, const ExplainedWait& wait);
  void absorb(Groups::iterator group, Groups::iterator other);
  Groups::iterator group_for(const ExplainedWait& wait);
  void add_to_storm(const ExplainedWait& sum);

  std::uint64_t over_ns_;
  Groups groups_;
  std::map<std::uint32_t, Place> open_;  ///< By thread ID.
  /// When each task's latest wait began and ended, if nothing but a scan has told of that end.
  std::map<std::pair<std::uint32_t, std::uint64_t>, std::pair<std::uint64_t, std::uint64_t>> ended_unseen_;
  Repeats repeats_;
};

}  // namespace lockfilter::stalls
