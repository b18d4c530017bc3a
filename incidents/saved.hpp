// An incident as it is read back. Every text in it has been through printable(), and what is not known is
// empty.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "incidents/ids.hpp"
#include "profile/report/flame_graph.hpp"
#include "profile/report/task_groups.hpp"

namespace lockfilter::incidents {

inline constexpr int format_version = 1;

struct Saved {
  struct Link {
    report::Task task;  ///< Its tid is 0 if only the process is known.
    std::string state, operation, cause, cause_object, limit, waits_for;
    bool is_suspect = false;                ///< Only its stack suggests that the link before it waits for it.
    bool is_guess = false;                  ///< It is a suspect, or comes after one.
    std::vector<std::string> kernel, user;  ///< Leaf first.
  };
  /// A part of the waiting, from a holder to its root. With no holder it is the victim itself.
  struct Path {
    std::vector<Link> links;
    std::uint64_t ns = 0;
  };
  /// A lock, or something else that was waited for.
  struct Object {
    std::string label, name;
    std::uint64_t wait_ns = 0, waits = 0, handoff_ns = 0, unknown_ns = 0;
    std::vector<report::Task> victims;
    std::vector<Path> paths;
  };
  struct Stretch {
    std::uint64_t begin_ns = 0, end_ns = 0;
    std::string state;
  };
  struct Lane {
    report::Task task;
    std::vector<Stretch> stretches;
    bool is_guess = false;
  };

  std::string file, id, started, host, kernel;
  std::string lock_class, root, cause, cause_object, limit, summary;
  WallTime started_at;
  std::uint32_t root_pid = 0, root_tid = 0;
  bool is_ongoing = false, root_is_guess = false;
  bool is_whole_file = false;  ///< Whether "report -i FILE" would tell this one.
  std::uint64_t duration_ns = 0, victims = 0, dropped_before = 0, removed_before = 0;
  std::vector<Object> objects;
  std::vector<Lane> lanes;
  std::vector<std::string> warnings;
};

/// For a flame graph: the object, each task, and the last one's stack.
report::FlameGraph::Path steps_of(const Saved::Object& object, const Saved::Path& path);

/// A worker's name has its CPU after a slash.
inline std::string without_cpu(const std::string& comm) { return comm.substr(0, comm.find('/')); }

/// The name, marked if it is a guess.
inline std::string hedged(const std::string& name, bool is_guess) {
  return is_guess ? "probably " + name : name;
}

/// `text` is one of Documents. Throws if it is damaged, past a limit, or of a later version.
Saved parse(std::string_view text);

}  // namespace lockfilter::incidents
