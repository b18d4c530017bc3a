// The root of a chain is its last task, with the cause that keeps that task. Whatever groups waits by their
// roots goes by these functions.
#pragma once

#include "stalls/model/chains.hpp"

namespace lockfilter::stalls {

/// A text that is equal for chains which end in one cause and one object, in processes of one name.
std::string root_key(const Chain& chain);

/// Whether they end in one task, whatever that does, or in one cycle. Threads of one process that have the
/// same cause are one root too, and so are all tasks that wait for one frozen file system.
bool has_same_root(const Chain& one, const Chain& other);

/// A text that is equal for all tasks which one device, mount, peer or cgroup keeps. Otherwise empty.
std::string resource_key(const Link& link);

}  // namespace lockfilter::stalls
