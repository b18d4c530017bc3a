// What each mechanism needs from the kernel. Each function notes it in the plan, or throws.
#pragma once

#include "filter/compile/plan.hpp"

namespace lockfilter {

/// `option` is the build option that brings the member.
void require_member(const Plan& plan, std::string_view type, std::string_view path, std::string_view option);
void require_tracepoint(const Plan& plan, std::string_view name);
void require_contention_tracepoints(Plan& plan);

/// Why the functions of that class cannot be hooked, if they cannot.
std::optional<std::string> hook_obstacle(const Plan& plan, lf_class lock_class);

void locate_preempt_count(Plan& plan);
void locate_cpu_offset(Plan& plan);

/// What depends on the filter as a whole.
void finish_machine(Plan& plan);

}  // namespace lockfilter
