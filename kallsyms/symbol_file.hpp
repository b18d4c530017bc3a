// Symbols from a System.map or vmlinux, for kernels whose kallsyms lists no variables.
#pragma once

#include <string>
#include <vector>

#include "kallsyms/symbols.hpp"

namespace lockfilter::kallsyms {

/// A file in the form of /proc/kallsyms or System.map, checked for being whole.
SymbolTable read_symbol_list(const std::string& path);

/// How far KASLR moved `booted` from `linked`. Throws unless both are of the same build.
Address slide_between(const SymbolTable& booted, const SymbolTable& linked, const std::string& path);

/// `booted` and the variables in the System.map or vmlinux at `path`. `build_id` is the kernel's, if it
/// has one.
SymbolTable add_variables(const SymbolTable& booted, const std::string& path, std::string_view build_id);

/// Where distributions put those files for a kernel release.
std::vector<std::string> usual_symbol_files(const std::string& release);

}  // namespace lockfilter::kallsyms
