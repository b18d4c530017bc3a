// Which findings matter, and what to do next.
#pragma once

#include "stalls/model/report.hpp"

namespace lockfilter::stalls {

/// What the text depends on besides the findings.
struct Circumstances {
  std::string target;                ///< The options that chose the waiters, for a shell.
  bool can_hook = true;              ///< Whether --lock can attach function hooks on this kernel.
  std::string title;                 ///< The same target, for people.
  bool is_narrowed = false;          ///< By --lock or --over.
  bool leaves_out_children = false;  ///< Those that --tree would count.
  bool runs_command = false;         ///< Then its threads are gone by now.
  report::Keys rows_by;
  bool is_saved = false;  ///< The report was read back, so its locks may be long gone.
};

/// Whether its waits, neither long nor many, are no stall. What the user has picked out never is.
bool is_negligible(const LockBlame& lock, const Report& findings, const Circumstances& circumstances);

/// Whether --lock can do more for this lock on this kernel.
bool can_track(const LockBlame& lock, const Circumstances& circumstances);
/// The command that tells more. Empty if there is nothing to follow up.
std::string next_command(const Report& findings, const Circumstances& circumstances);

}  // namespace lockfilter::stalls
