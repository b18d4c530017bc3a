#pragma once

#include "cli/output.hpp"
#include "incidents/views.hpp"
#include "waits/incidents.hpp"

namespace lockfilter::cli {

/// Where and when an incident was.
struct Provenance {
  std::string id, started, host, kernel;
  std::uint64_t dropped_before = 0;  ///< By the rate limit, since the last one that was saved.
};

/// The stored format. docs/watch.md describes it, and incidents/saved.cpp reads it.
Json incident_json(const waits::Incident& incident, const Provenance& provenance);

/// For report.
Json ranking_json(std::span<const incidents::Saved> saved);

}  // namespace lockfilter::cli
