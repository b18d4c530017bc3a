#pragma once

#include <map>
#include <string_view>

namespace lockfilter::arch {

/// The names of system calls, by number. A 32-bit task has numbers of its own.
const std::map<unsigned, std::string_view>& syscall_names(bool of_32_bit_task = false);

}  // namespace lockfilter::arch
