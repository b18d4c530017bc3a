// What "lockfilter doctor" tries. None of it attaches anything.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "kernel/members.hpp"
#include "lockfilter/error.hpp"
#include "lockfilter/kernel.hpp"

namespace lockfilter::kernel {

struct Check {
  std::string name;
  std::string gives;             ///< What depends on it.
  std::optional<Error> failure;  ///< Its hint is the remedy.
};

/// Nothing works without the first.
std::vector<Check> check_machine(const Kernel& kernel, std::span<const Reader* const> readers);

}  // namespace lockfilter::kernel
