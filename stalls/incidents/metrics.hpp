// Prometheus's text format.
#pragma once

#include <array>
#include <map>

#include "stalls/incidents/grouping.hpp"
#include "stalls/incidents/ids.hpp"

namespace lockfilter::stalls::incidents {

/// How watch itself is doing.
struct Health {
  WallTime now, started;
  std::uint64_t scans = 0, wakeups = 0, errors = 0;
  bool is_awake = false;
  std::uint64_t over_rate = 0, never_written = 0;  ///< Incidents that were dropped.
  std::uint64_t unwritten = 0, failed_writes = 0;
  Losses losses;
  std::uint64_t removed = 0;  ///< Incidents that made way for later ones.
};

class Metrics {
 public:
  /// Takes each version of an incident.
  void add(const IncidentVersion& version);
  std::string text(const Health& health) const;

 private:
  static constexpr std::array<double, 9> bounds{0.1, 0.25, 0.5, 1, 2.5, 5, 10, 60, 600};
  using Labels = std::pair<std::string, std::string>;  ///< The class and the cause.
  struct Series {
    std::uint64_t stalls = 0, hangs = 0, ended = 0;
    double seconds = 0;
    std::array<std::uint64_t, bounds.size()> at_most{};
  };

  struct UnderWay {
    Labels labels;
    bool is_hang = false, is_storm = false;
  };

  using Neighbours = std::array<std::string, 3>;  ///< The victim, the root and the cause.

  std::map<Labels, Series> series_;
  std::map<Neighbours, double> stalled_seconds_;
  std::map<std::uint64_t, UnderWay> under_way_;  ///< By number.
};

}  // namespace lockfilter::stalls::incidents
