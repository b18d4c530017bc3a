// The build ID of a kernel or a program, as raw bytes. It is empty if there is none.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace lockfilter::kallsyms {

std::string build_id_in(std::string_view elf_notes);
std::string running_build_id();

/// Where a program's debug file may be installed. `link` is the name in its .gnu_debuglink, or empty.
std::vector<std::filesystem::path> debug_file_places(std::string_view build_id,
                                                     const std::filesystem::path& program,
                                                     std::string_view link);

}  // namespace lockfilter::kallsyms
