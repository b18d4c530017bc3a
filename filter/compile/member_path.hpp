#pragma once

#include <string_view>

#include "bpf/abi/machine.h"
#include "kallsyms/types.hpp"
#include "lockfilter/error.hpp"

namespace lockfilter {

/// Fills in the hops of `lock` for a path such as "files->file_lock" from a struct of type `start`. Returns
/// the type at its end; a pointer there is followed. `span` is where the path stands in a filter, for errors.
kallsyms::Types::Id follow_member_path(std::string_view path, kallsyms::Types::Id start,
                                       const kallsyms::Types& types, lf_location& lock, Span span = {});

}  // namespace lockfilter
