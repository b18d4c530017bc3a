#pragma once

#include <optional>

#include "bpf/abi/gil.h"
#include "filter/attach/user_memory.hpp"
#include "stalls/model/user_context.hpp"

namespace lockfilter::stalls::snapshot {

/// The GIL that a thread sleeps for, if it is held.
inline std::optional<lf_gil> gil_awaited_in(const lf_user_context& context, const UserMemory& memory) {
  for (unsigned which = 0; which < LF_GIL_PLACES; ++which) {
    lf_gil gil{};
    memory.read(context.mm, lf_place_of_gil(argument_in(context, 0), which), sizeof gil)
        .copy(reinterpret_cast<char*>(&gil), sizeof gil);
    if (lf_is_held_gil(&gil)) return gil;
  }
  return std::nullopt;
}

}  // namespace lockfilter::stalls::snapshot
