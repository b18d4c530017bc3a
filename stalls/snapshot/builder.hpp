#pragma once

#include "stalls/model/snapshot.hpp"
#include "stalls/tasks/task_table.hpp"

namespace lockfilter::why {

/// Throws if the kernel hides its addresses.
void require_addresses(const LiveMachine& machine);

/// Finds the target's tasks that are stuck, and follows each to its root. A second look confirms that each
/// task whose wait is given has not run since the first, so that what was read in between held at one time.
waits::Look look_at(Scene& scene);

}  // namespace lockfilter::why
