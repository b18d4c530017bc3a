#pragma once

#include <string_view>

#include "bpf/abi/machine.h"
#include "kallsyms/types.hpp"

namespace lockfilter {

/// Fills in the hops of `lock` for a path from the task, such as "files->file_lock". Returns the type
/// at its end; a pointer there is followed.
kallsyms::Types::Id follow_member_path(std::string_view path, const kallsyms::Types& types,
                                       lf_location& lock);

}  // namespace lockfilter
