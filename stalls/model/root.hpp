// The root of a chain is its last task, with the cause that keeps that task. Whatever groups waits by their
// roots goes by these functions.
#pragma once

#include "stalls/model/chains.hpp"

namespace lockfilter::stalls {

/// The same for two chains that end in one cause and one object, and in processes of one name.
std::string root_key(const Chain& chain);

/// Whether they end in one task, whatever that does, or in one cycle. Threads of one process that have the
/// same cause are one root too, and so are all tasks that wait for one frozen file system.
bool has_same_root(const Chain& one, const Chain& other);

/// The same for all tasks that are kept by one device, mount, peer or cgroup. Empty if it is none of those.
std::string resource_key(const Link& link);

}  // namespace lockfilter::stalls
