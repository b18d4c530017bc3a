// The names under which an x86-64 kernel keeps what we look up in its symbols and its BTF.
#pragma once

#include <elf.h>

#include <array>
#include <string_view>

namespace lockfilter::arch {

inline constexpr std::string_view name = "x86-64";
inline constexpr unsigned elf_machine = EM_X86_64;

/// Variables that hold where the direct map and the array of struct page start.
inline constexpr std::string_view direct_map_base = "page_offset_base", vmemmap_base = "vmemmap_base";

// Per-CPU variables.
inline constexpr std::string_view preempt_count = "__preempt_count", per_cpu_offset = "this_cpu_off";
/// From 6.2 to 6.14 the preempt count is a member of this one.
inline constexpr std::string_view hot_variables = "pcpu_hot";

/// A function that uses them saves them next to its return address.
inline constexpr int callee_saved_registers = 6;

/// Code that a function can run through as it returns.
inline constexpr std::array<std::string_view, 2> return_thunks{"__x86_return_thunk", "srso_safe_ret"};

/// Whether the kernel takes itself for a guest, and so may not queue a spinlock's waiters.
bool is_under_hypervisor();

}  // namespace lockfilter::arch
