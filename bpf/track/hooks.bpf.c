// SPDX-License-Identifier: MIT OR GPL-2.0
// The hooks, for a command that records no holds.
#include "bpf/track/hooks.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";
