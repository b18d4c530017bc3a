// What each mechanism needs from the kernel. Each function notes it, or throws.
#pragma once

#include "filter/compile/plan.hpp"
#include "kallsyms/features.hpp"

namespace lockfilter {

/// A kernel whose BTF is not known gets the benefit of the doubt.
void require(const Tracking& tracking, kallsyms::Feature feature);

/// Why the functions of that class cannot be hooked, if they cannot.
std::optional<std::string> hook_obstacle(const Tracking& tracking, lf_class lock_class);

/// In the order of lf_spin_function.
inline constexpr std::array<std::string_view, LF_SPIN_FUNCTIONS> spin_functions{
    "rwsem_spin_on_owner",           "osq_lock",
    "mutex_spin_on_owner",           "queued_read_lock_slowpath",
    "queued_write_lock_slowpath",    "native_queued_spin_lock_slowpath",
    "__pv_queued_spin_lock_slowpath"};
lf_spin_code spin_code_in(const kallsyms::SymbolTable& symbols);

/// If `classes` have spinlocks, and this machine may not queue their waiters. `subject` starts the warning.
void warn_of_unqueued_spinlocks(Tracking& tracking, unsigned classes, const std::string& subject);

void locate_preempt_count(Tracking& tracking);
void locate_cpu_offset(Tracking& tracking);
/// Has the waits for RCU's grace periods looked for.
void locate_grace_periods(Tracking& tracking);

/// What depends on the filter as a whole.
void finish_machine(Plan& plan);

}  // namespace lockfilter
