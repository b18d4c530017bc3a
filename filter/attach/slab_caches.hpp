#pragma once

#include "filter/attach/live_machine.hpp"

namespace lockfilter {

Machine::SlabCache find_slab_cache(const LiveMachine& machine, const std::string& name);

/// The name of the slab cache that `address` lies in, if it does and this kernel lets us tell.
std::optional<std::string> slab_cache_at(const LiveMachine& machine, Address address);

}  // namespace lockfilter
