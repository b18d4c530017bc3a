#pragma once

// Finds the very files that a recording was made of, and their separate debug files.

#include <elfutils/libdwfl.h>

#include <string>

#include "base/fd.hpp"
#include "profile/perfdata/records.hpp"
#include "profile/report/profile.hpp"

namespace lockfilter::report {

/// The file that `mmap` was of: from the build-ID cache, from its path, or by debuginfod if asked.
/// Throws Error with the reason if none of them is that file.
Fd open_recorded_file(const perfdata::Mmap& mmap, const std::string& build_id, const Naming& naming);

/// With which libdw finds debug files that are installed, cached, or named by .gnu_debuglink.
const Dwfl_Callbacks& debug_file_search(const Naming& naming);

/// Old recordings pad a short ID with zeros.
bool same_build(std::string_view recorded, std::string_view actual);

}  // namespace lockfilter::report
