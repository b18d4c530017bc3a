#pragma once

#include "stalls/model/snapshot.hpp"
#include "stalls/tasks/task_table.hpp"

namespace lockfilter::stalls::snapshot {

/// Throws if the kernel hides its addresses.
void require_addresses(const LiveMachine& machine);

/// Finds the target's tasks that are stuck, and follows each to its root. A second snapshot confirms that
/// each task whose wait is given has not run since the first, so that what was read in between held at one
/// time.
Snapshot take_snapshot(TaskTable& table);

/// Finds what the table's tasks wait for, and follows none to a holder. The caller checks that they have not
/// run meanwhile.
Snapshot find_waits(TaskTable& table);

}  // namespace lockfilter::stalls::snapshot
