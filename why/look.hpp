#pragma once

#include "waits/look.hpp"
#include "why/scene.hpp"

namespace lockfilter::why {

enum class Patience {
  none,         ///< A task that has not been blocked for long is not stuck.
  until_stuck,  ///< The second look is put off until such a task would be.
};

/// Throws if the kernel hides its addresses.
void require_addresses(const LiveMachine& machine);

/// Finds the target's tasks that are stuck, and follows each to its root. A second look confirms that each
/// task whose wait is given has not run since the first, so that what was read in between held at one time.
waits::Look look_at(Scene& scene, Patience patience);

}  // namespace lockfilter::why
