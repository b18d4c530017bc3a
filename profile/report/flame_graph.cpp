// Folded stacks, and the HTML page that draws them.

#include "profile/report/flame_graph.hpp"

#include <algorithm>
#include <flame_graph_page.hpp>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "base/vectors.hpp"
#include "profile/report/formats.hpp"
#include "profile/report/operations.hpp"

namespace lockfilter::report {
namespace {

using Origin = FlameGraph::Origin;
using Step = FlameGraph::Step;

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

}  // namespace

void FlameGraph::add(Path path, std::optional<State> state, std::uint64_t weight) {
  const std::size_t column = state ? static_cast<std::size_t>(*state) : unknown_state;
  std::size_t box = 0;
  boxes_[box].weights[column] += weight;
  for (const Step& name : with_start_up_folded(std::move(path))) {
    const std::size_t name_index = names_.try_emplace(name, names_.size()).first->second;
    const auto [child, is_new] = children_.try_emplace({box, name_index}, boxes_.size());
    if (is_new) boxes_.push_back({box, name_index});
    box = child->second;
    boxes_[box].weights[column] += weight;
  }
}

nlohmann::ordered_json FlameGraph::data(bool is_time) const {
  nlohmann::ordered_json::array_t names(names_.size()), boxes;
  for (const auto& [name, index] : names_) names[index] = {name.first, static_cast<int>(name.second)};
  for (const Box& box : boxes_) {
    auto& row = boxes.emplace_back(nlohmann::ordered_json::array({box.parent, box.name}));
    for (const std::uint64_t weight : box.weights) row.push_back(weight);
  }
  nlohmann::ordered_json data{{"isTime", is_time}, {"names", nullptr}, {"boxes", nullptr}};
  data["names"] = std::move(names);
  data["boxes"] = std::move(boxes);
  return data;
}

std::string FlameGraph::page(bool is_time, const About& about,
                             const std::vector<std::string>& warnings) const {
  nlohmann::ordered_json all{{"filter", about.title},
                             {"event", about.event},
                             {"samples", about.samples},
                             {"warnings", transformed(warnings, printable)}};
  all.update(data(is_time));
  return filled_page(flame_graph_page, all);
}

std::string folded(const std::map<FlameGraph::Path, std::uint64_t>& weights) {
  std::map<std::string, std::uint64_t> by_line;
  for (const auto& [path, weight] : weights) {
    std::string line;
    for (const auto& [name, origin] : path) {
      if (!line.empty()) line += ';';
      for (const char c : name) line += c == ';' ? std::string_view("\\x3b") : std::string_view(&c, 1);
    }
    by_line[line] += weight;
  }
  std::string out;
  for (const auto& [line, weight] : by_line) out += formatted("{} {}\n", line, weight);
  return out;
}

std::string folded(const Metric& metric, const Keys& keys) {
  std::map<FlameGraph::Path, std::uint64_t> weights;
  for (const Row& row : metric.rows) weights[path_of(row, keys)] += row.weight;
  return folded(weights);
}

std::string filled_page(std::string page, const nlohmann::ordered_json& data) {
  constexpr std::string_view slot = "PAGE_JSON";
  // In a script element, "<" could end it.
  std::string safe;
  for (const char c : data.dump()) safe += c == '<' ? std::string_view("\\u003c") : std::string_view(&c, 1);
  return page.replace(page.find(slot), slot.size(), safe);
}

std::string html(const Profile& profile, const Metric& metric, const Keys& keys) {
  FlameGraph boxes;
  for (const Row& row : metric.rows) boxes.add(path_of(row, keys), row.state, row.weight);
  return boxes.page(metric.is_time, {profile.filter, metric.name, metric.samples}, profile.warnings);
}

}  // namespace lockfilter::report
