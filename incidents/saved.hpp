// An incident as it is read back. Every text in it has been through printable(), and what is not known is
// empty.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "profile/report/flame_graph.hpp"
#include "profile/report/task_groups.hpp"

namespace lockfilter::incidents {

inline constexpr int format_version = 1;

struct Saved {
  struct Link {
    report::Task task;
    std::string state, operation, cause, cause_object, waits_for;
    bool is_suspect = false;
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
  };

  std::string file, id, started, host, kernel;
  std::string lock_class, root, cause, cause_object, summary;
  bool is_ongoing = false;
  std::uint64_t duration_ns = 0, victims = 0, dropped_before = 0;
  std::vector<Object> objects;
  std::vector<Lane> lanes;
  std::vector<std::string> warnings;
};

/// For a flame graph: the object, each task, and the last one's stack.
report::FlameGraph::Path steps_of(const Saved::Object& object, const Saved::Path& path);

/// Throws if it is damaged, or of a later version.
Saved parse(std::string_view text);

/// Whether it is a folder, or a file that is meant as JSON.
bool names_incidents(const std::string& path);

/// Those in a folder and below it, the earliest first, or the one in a file. In a folder, a file that cannot
/// be read only adds a warning.
std::vector<Saved> read_all(const std::string& path, std::vector<std::string>& warnings);

}  // namespace lockfilter::incidents
