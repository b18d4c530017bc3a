// A kernel's build ID, as raw bytes. It is empty if the kernel has none.
#pragma once

#include <string>
#include <string_view>

namespace lockfilter::kallsyms {

std::string build_id_in(std::string_view elf_notes);
std::string running_build_id();

}  // namespace lockfilter::kallsyms
