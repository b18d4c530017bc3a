#include "cli/report_json.hpp"

#include <nlohmann/json.hpp>

namespace lockfilter::cli {
namespace {

using report::Key;

Json json_of(const report::Stack* stack) {
  if (!stack) return {};
  Json names = Json::array();
  for (const report::Frame* frame : *stack) names.push_back(frame->label());
  return names;
}

Json json_of(const report::Row& row, Key key) {
  if (key == Key::pid || key == Key::tid) {
    const std::int32_t number = (key == Key::pid ? row.pid : row.tid).value_or(-1);
    return number < 0 ? Json() : Json(number);
  }
  if (key == Key::stack) return json_of(row.stack);
  const std::string value = value_of(row, key);
  return value.empty() ? Json() : Json(value);
}

Json json_of(const std::vector<report::Row>& rows, const report::Keys& keys, const char* weight) {
  Json list = Json::array();
  for (const report::Row& row : group_by(rows, keys)) {
    Json& object = list.emplace_back(Json{{"samples", row.samples}, {weight, row.weight}});
    for (const Key key : keys) object[std::string(name_of(key))] = json_of(row, key);
  }
  return list;
}

Json json_of(const report::HoldSite& site) {
  Json buckets = Json::array();
  for (const auto& [from, until, count] : report::histogram(site.lengths))
    buckets.push_back({{"from_ns", from}, {"below_ns", until}, {"count", count}});
  return {{"lock", site.lock},
          {"count", site.lengths.size()},
          {"total_ns", site.total},
          {"p50_ns", site.percentile(50)},
          {"p99_ns", site.percentile(99)},
          {"longest_ns", site.lengths.back()},
          {"waited", site.waited},
          {"open", site.open},
          {"histogram", buckets},
          {"stack", json_of(site.stack)}};
}

Json json_of(const report::LongHold& hold) {
  Json object{{"time_ns", hold.row.weight},
              {"start_ns", hold.start},
              {"waited", hold.waited},
              {"open", hold.is_open}};
  for (const Key key : {Key::lock, Key::comm, Key::pid, Key::tid, Key::operation})
    object[std::string(name_of(key))] = json_of(hold.row, key);
  object["rows"] = json_of(hold.filling, {Key::cause, Key::stack}, "time_ns");
  return object;
}

void add_holds(Json& event, const report::Metric& metric, report::HoldOrder order) {
  std::vector<report::HoldSite> sites = metric.sites;
  rank(sites, order);
  for (const report::HoldSite& site : sites) event["holds"].push_back(json_of(site));
  for (const report::LongHold& hold : metric.longest) event["longest"].push_back(json_of(hold));
}

}  // namespace

Json profile_json(const report::Profile& profile, const report::Keys& keys, report::HoldOrder order) {
  Json events = Json::array();
  for (const report::Metric& metric : profile.metrics) {
    const char* weight = metric.is_time ? "time_ns" : "count";
    events.push_back({{"name", metric.name}, {"samples", metric.samples}, {weight, metric.weight}});
    events.back()["rows"] = json_of(metric.rows, keys, weight);
    add_holds(events.back(), metric, order);
  }
  Json body{{"samples", profile.samples},
            {"lost", profile.lost},
            {"filter", profile.filter.empty() ? Json() : Json(profile.filter)},
            {"duration_ns", profile.duration_ns ? Json(*profile.duration_ns) : Json()}};
  body["events"] = std::move(events);
  return body;
}

}  // namespace lockfilter::cli
