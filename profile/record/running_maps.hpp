#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "profile/perfdata/records.hpp"

namespace lockfilter::record {

/// The executable mappings that `processes` already have.
/// Listing them takes a process's mmap_lock, which may be the very lock that is stuck, so one that does
/// not answer is passed over with a warning.
std::vector<perfdata::Mmap> read_running_maps(const std::vector<pid_t>& processes,
                                              std::vector<std::string>& warnings);

}  // namespace lockfilter::record
