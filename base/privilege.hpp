// What this process may do, to explain a refusal by the kernel.
#pragma once

#include <string_view>

#include "lockfilter/error.hpp"

namespace lockfilter {

/// Whether this process has a CAP_ capability in effect.
bool has_capability(int capability);

/// Whether the kernel says that it keeps its memory from root too.
bool is_locked_down();
Error lockdown_error(std::string_view action);

// Hints.
inline constexpr std::string_view see_doctor = "lockfilter doctor shows what works here";
inline constexpr std::string_view usual_privileges =
    "run as root, or with CAP_BPF, CAP_PERFMON and CAP_SYSLOG";
inline constexpr std::string_view forbidden_by_policy =
    "a security policy or a container forbids it; capabilities must be the host's";

}  // namespace lockfilter
