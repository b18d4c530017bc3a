#pragma once

#include <string>

#include "kallsyms/types.hpp"

namespace lockfilter {

/// The part of a kernel's BTF that a program's CO-RE relocations can refer to, as the bytes of a BTF file:
/// the types that have the name of one of the program's, and what lies within them.
/// For each type, libbpf searches all that it is given, so this saves a fifth of the time to start.
std::string relocation_types(const kallsyms::Types& kernel, const btf* program);

}  // namespace lockfilter
