// Picks the processor that this is built for.
#pragma once

#include <type_traits>

#include "arch/addresses.h"
#include "arch/arm64/processor.hpp"
#include "arch/x86/processor.hpp"

namespace lockfilter::arch {
#ifdef LF_ON_ARM64
namespace host = arm64;
inline constexpr bool is_arm64 = true;
#else
namespace host = x86;
inline constexpr bool is_arm64 = false;
#endif
}  // namespace lockfilter::arch

// Brings the host's into namespace arch. Every build so checks that both processors have it.
#define LF_FROM_HOST(name)                                                                             \
  static_assert(std::is_pointer_v<decltype(&x86::name)> && std::is_pointer_v<decltype(&arm64::name)>); \
  using host::name
