#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "profile/report/grouping.hpp"

namespace lockfilter::report {

struct Task {
  std::string comm;
  std::uint32_t pid = 0, tid = 0;  ///< 0 outside our PID namespace.
  std::uint64_t cgroup_id = 0;
  std::string cgroup, container;  ///< Empty if it is not known.
  std::string process_comm;
  bool is_short_lived = false;  ///< Whether its process started while we watched.
  std::uint64_t started = 0, process_started = 0;
  /// If not 0, this stands for one of that many threads of its process, and `tid` is 0.
  std::uint32_t one_of_threads = 0;
  static constexpr std::uint32_t uncounted_threads = UINT32_MAX;

  /// Tells it from a later task, which can have the same number but not the same start.
  std::pair<std::uint32_t, std::uint64_t> identity() const { return {tid, started}; }
  bool is(const Task& other) const { return identity() == other.identity(); }
  bool is_in_process_of(const Task& other) const {
    return pid == other.pid && process_started == other.process_started;
  }
};

/// A kernel worker's name has its CPU after a slash.
inline std::string without_cpu(const std::string& comm) { return comm.substr(0, comm.find('/')); }

/// For each task, the label of the row that it goes in, such as "fio[171] (4 threads)  /batch".
///
/// With no `keys`, a row is the processes of one name in one cgroup. If any of that name is short-lived, the
/// cgroup plays no part, since such a process may get one of its own.
std::vector<std::string> rows_of(const std::vector<const Task*>& tasks, const Keys& keys = {});

}  // namespace lockfilter::report
