#pragma once

// A made-up recording, in which every figure is known.

#include <string>

#include "profile/perfdata/writer.hpp"
#include "profile/report/profile.hpp"

namespace lockfilter::test {

/// Text with all that could break out of some format.
inline const std::string hostile = "a\"b\\c;</script><!--<img src=x>\033[2J\xff\n";

/// Under cgroup_mutex, mover[10] sleeps for 6 ms in rcu_sync_enter and runs for 1 ms, and mkcg[20] runs for
/// 2 ms. Under rtnl_mutex, task 30 is throttled for 1 ms; it, its cgroup and its function are `hostile`.
/// The file is left in the pipe format unless `finished`.
std::string write_story(const std::string& path, bool finished = true);
inline constexpr std::uint64_t story_samples = 5;

perfdata::Writer time_writer(const std::string& path);
report::Profile profile_of(const std::string& path);

}  // namespace lockfilter::test
