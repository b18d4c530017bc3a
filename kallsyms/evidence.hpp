// The sources of evidence for what kind of lock a variable is, strongest first.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kallsyms/kernel_view.hpp"

namespace lockfilter::kallsyms {

struct Evidence {
  LockKind kind;
  std::string source;
  std::string detail;
};

std::optional<Evidence> evidence_from_types(const Symbol& variable, const KernelView& kernel);
/// One entry a kind, so several are a conflict.
std::vector<Evidence> evidence_from_calls(const std::vector<CallSite>& sites, bool realtime);
std::optional<Evidence> evidence_from_name(const Symbol& variable, const Findings& findings,
                                           const KernelView& kernel);

/// Enough of a variable to see whether it goes on after a lock.
inline constexpr Address inspected_bytes = 4096;
/// Whether a variable that starts with a lock goes on after it.
bool holds_more_than(LockKind kind, const Symbol& variable, const Findings& findings,
                     const KernelView& kernel);

std::string describe_conflict(std::string_view lock, const std::vector<Evidence>& conflict);
std::string warn_of_no_call_sites(const KernelView& kernel);

inline constexpr std::string_view percpu_counter_prefix = "__percpu_rwsem_rc_";

}  // namespace lockfilter::kallsyms
