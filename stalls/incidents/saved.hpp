#pragma once

#include "stalls/incidents/ids.hpp"
#include "stalls/model/report.hpp"

namespace lockfilter::stalls::incidents {

/// A report as it is read back. Every text in it but the file's name has been through printable().
struct Saved : Report {
  std::string file;
  bool is_whole_file = false;  ///< Whether "report -i FILE" would tell this one.
  WallTime started_at;         ///< Of an incident.

  /// The name of an incident's root. Empty if it has none.
  std::string root() const { return incident.root ? incident.root->comm : ""; }
};

}  // namespace lockfilter::stalls::incidents
