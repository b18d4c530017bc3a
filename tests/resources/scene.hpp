#pragma once

#include "stalls/output/json.hpp"
#include "stalls/output/text.hpp"
#include "tests/record/recording.hpp"
#include "tests/watch/scene.hpp"

namespace lockfilter::test {

/// As blame would have printed it. It is printed too, for whoever reads the log.
inline std::string text_of(const Blame& blame) {
  const std::string text = stalls::text_of(stalls::from_json(blame.json.dump()), {});
  std::cout << blame.outcome.err << text;
  return text;
}

inline Blame blame_of(const Process& victim, const std::string& duration = "2s") {
  return Blame({"-p", std::to_string(victim.pid()), "--duration", duration});
}

/// A cgroup below the root, with a container's name, for as long as this lives. Its processes must end first.
class Container {
 public:
  explicit Container(char digit) : path("/docker-" + std::string(64, digit) + ".scope") {
    must_run({"sh", "-ec", "cd /sys/fs/cgroup; echo +cpu +io +memory >cgroup.subtree_control; mkdir -p .$0",
              path});
  }
  Container(const Container&) = delete;
  Container& operator=(const Container&) = delete;
  ~Container() { ::rmdir(("/sys/fs/cgroup" + path).c_str()); }

  /// For a command that is to run in it.
  Words running(const Words& command) const {
    return Words{"sh", "-c", R"(echo 0 >/sys/fs/cgroup$0/cgroup.procs && exec "$@")", path} + command;
  }

  const std::string path;
};

}  // namespace lockfilter::test
