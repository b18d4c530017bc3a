#pragma once

#include <string_view>

#include "bpf/abi/program.h"

namespace lockfilter {

/// `pattern` has *, ? and [sets], as in a shell. It matches bytes, not characters.
lf_glob compile_glob(std::string_view pattern);
lf_glob compile_exact_text(std::string_view text);

}  // namespace lockfilter
