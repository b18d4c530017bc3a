#pragma once

#include <array>
#include <map>
#include <nlohmann/json_fwd.hpp>

#include "profile/report/profile.hpp"

namespace lockfilter::report {

/// The data that flame_graph.js draws. Paths that share a start share its boxes.
class FlameGraph {
 public:
  /// The page styles each in its own way.
  enum class Origin { key, user, kernel };
  using Step = std::pair<std::string, Origin>;
  using Path = std::vector<Step>;  ///< The outermost first. Its texts are printable.
  struct About {
    std::string title, event;
    std::uint64_t samples = 0;
  };

  /// It leaves out the frames that start every thread.
  void add(Path path, std::optional<State> state, std::uint64_t weight);
  /// "isTime", "names": [[text, origin], ...], "boxes": [[parent, name, weight of each state...], ...]
  nlohmann::ordered_json data(bool is_time) const;
  /// A page that has only this graph.
  std::string page(bool is_time, const About& about, const std::vector<std::string>& warnings) const;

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
std::string filled_page(std::string page, const nlohmann::ordered_json& data);

}  // namespace lockfilter::report
