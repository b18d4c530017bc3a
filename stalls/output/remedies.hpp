// What to change, for a chain's cause and the lock that its root holds.
#pragma once

#include "stalls/model/chains.hpp"

namespace lockfilter::stalls {

/// One line. Empty if there is no sound advice. It goes only by what the JSON of a chain has.
std::string remedy_for(const Chain& chain);

/// All of them, as the tables of docs/guide/remedies.md.
std::string remedies_in_markdown();

}  // namespace lockfilter::stalls
