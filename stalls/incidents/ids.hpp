// An incident's ID, which is also its file's name, and the times in it.
#pragma once

#include <chrono>
#include <optional>
#include <string>

namespace lockfilter::stalls::incidents {

using WallTime = std::chrono::sys_time<std::chrono::nanoseconds>;

/// "2026-03-01T04:05:06.789Z"
std::string rfc_3339(WallTime time);
/// Reads what rfc_3339() writes, to the millisecond.
std::optional<WallTime> parse_rfc_3339(const std::string& text);

/// "lockfilter-20260301T040506.789Z-5f3a9c1e7b20-17". `run` tells one run of watch from every other.
std::string id_of(WallTime started, std::uint64_t run, std::uint64_t number);

struct IdParts {
  std::uint64_t run = 0, number = 0;
};
/// Nothing unless id_of() could have made it.
std::optional<IdParts> parse_id(const std::string& id);

}  // namespace lockfilter::stalls::incidents
