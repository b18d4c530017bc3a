// Folded stacks, and the HTML page that draws them.

#include <algorithm>
#include <array>
#include <flame_graph_page.hpp>
#include <map>

#include "base/text.hpp"
#include "profile/report/formats.hpp"
#include "profile/report/operations.hpp"

namespace lockfilter::report {
namespace {

/// The page styles each in its own way.
enum class Origin { key, user, kernel };
using Step = std::pair<std::string, Origin>;

/// The values of `keys`, then the stack from its root.
std::vector<Step> path_of(const Row& row, const Keys& keys) {
  std::vector<Step> path;
  for (const Key key : keys) {
    if (std::string value = value_of(row, key); !value.empty())
      path.emplace_back(std::move(value), Origin::key);
  }
  std::transform(row.stack->rbegin(), row.stack->rend(), std::back_inserter(path), [](const Frame* frame) {
    return Step(frame->label(), frame->in_kernel ? Origin::kernel : Origin::user);
  });
  return path;
}

std::vector<Step> with_start_up_folded(std::vector<Step> path) {
  for (const Origin origin : {Origin::user, Origin::kernel}) {
    const auto first = std::ranges::find(path, origin, &Step::second);
    std::vector<std::string_view> calls;
    for (auto step = first; step != path.end() && step->second == origin; ++step)
      calls.emplace_back(step->first);
    std::ranges::reverse(calls);
    path.erase(first, first + (calls.size() - without_start_up(calls, origin == Origin::kernel).size()));
  }
  return path;
}

/// As JSON that is safe inside a script element. The text is printable already.
std::string json_string(std::string_view text) {
  std::string json = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') json += '\\';
    json += c == '<' ? std::string_view("\\u003c") : std::string_view(&c, 1);
  }
  return json + '"';
}

/// Paths that share a start share its boxes.
class Boxes {
 public:
  void add(const std::vector<Step>& path, const Row& row) {
    const std::size_t state = row.state ? static_cast<std::size_t>(*row.state) : unknown_state;
    std::size_t box = 0;
    boxes_[box].weights[state] += row.weight;
    for (const Step& name : path) {
      const std::size_t name_index = names_.try_emplace(name, names_.size()).first->second;
      const auto [child, is_new] = children_.try_emplace({box, name_index}, boxes_.size());
      if (is_new) boxes_.push_back({box, name_index});
      box = child->second;
      boxes_[box].weights[state] += row.weight;
    }
  }

  /// "names": [[text, origin], ...], "boxes": [[parent, name, weight of each state...], ...]
  std::string json_members() const {
    std::vector<std::string> names(names_.size());
    for (const auto& [name, index] : names_)
      names[index] = concat("[", json_string(name.first), ",", static_cast<int>(name.second), "]");
    std::string json = concat("\"names\":[", join(names, ","), "],\n\"boxes\":[");
    for (const Box& box : boxes_) {
      json += concat("[", box.parent, ",", box.name);
      for (const std::uint64_t weight : box.weights) json += concat(",", weight);
      json += "],";
    }
    json.back() = ']';
    return json;
  }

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

}  // namespace

std::string folded(const Metric& metric, const Keys& keys) {
  std::map<std::string, std::uint64_t> weights;
  for (const Row& row : metric.rows) {
    std::string line;
    for (const auto& [name, origin] : path_of(row, keys)) {
      if (!line.empty()) line += ';';
      for (const char c : name) line += c == ';' ? std::string_view("\\x3b") : std::string_view(&c, 1);
    }
    weights[line] += row.weight;
  }
  std::string out;
  for (const auto& [line, weight] : weights) out += concat(line, " ", weight, "\n");
  return out;
}

std::string html(const Profile& profile, const Metric& metric, const Keys& keys) {
  Boxes boxes;
  for (const Row& row : metric.rows) boxes.add(with_start_up_folded(path_of(row, keys)), row);
  std::vector<std::string> warnings;
  warnings.reserve(profile.warnings.size());
  for (const std::string& warning : profile.warnings) warnings.push_back(json_string(printable(warning)));

  constexpr std::string_view slot = "PROFILE_JSON";
  std::string page(flame_graph_page);
  return page.replace(
      page.find(slot), slot.size(),
      concat("{\"filter\":", json_string(profile.filter), ",\"event\":", json_string(metric.name),
             ",\"isTime\":", metric.is_time ? "true" : "false", ",\"samples\":", metric.samples,
             ",\"warnings\":[", join(warnings, ","), "],\n", boxes.json_members(), "}"));
}

}  // namespace lockfilter::report
