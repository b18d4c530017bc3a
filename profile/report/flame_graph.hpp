#pragma once

#include <array>
#include <map>

#include "profile/report/profile.hpp"

namespace lockfilter::report {

/// The data that flame_graph.js draws. Paths that share a start share its boxes.
class FlameGraph {
 public:
  /// The page styles each in its own way.
  enum class Origin { key, user, kernel };
  using Step = std::pair<std::string, Origin>;
  using Path = std::vector<Step>;  ///< The outermost first. Its texts are printable.

  /// It leaves out the frames that start every thread.
  void add(Path path, std::optional<State> state, std::uint64_t weight);
  /// "names": [[text, origin], ...], "boxes": [[parent, name, weight of each state...], ...]
  std::string json_members() const;

 private:
  static constexpr std::size_t unknown_state = std::size(perfdata::state_names);
  struct Box {
    std::size_t parent = 0, name = 0;
    std::array<std::uint64_t, unknown_state + 1> weights{};
  };

  std::vector<Box> boxes_{1};
  std::map<Step, std::size_t> names_{{{"all", Origin::key}, 0}};
  std::map<std::pair<std::size_t, std::size_t>, std::size_t> children_;
};

/// Lines of "outer;inner weight".
std::string folded(const std::map<FlameGraph::Path, std::uint64_t>& weights);

/// One of the pages that lockfilter_page() makes, with its data.
std::string filled_page(std::string page, std::string_view json);

}  // namespace lockfilter::report
