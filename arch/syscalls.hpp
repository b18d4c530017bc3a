#pragma once

#include <map>
#include <string_view>

#include "arch/host.hpp"

namespace lockfilter::arch {

using SyscallNames = std::map<unsigned, std::string_view>;

/// The names of system calls, by number. A 32-bit task has numbers of its own.
const SyscallNames& syscall_names(bool of_arm64 = is_arm64, bool of_32_bit_task = false);

}  // namespace lockfilter::arch
