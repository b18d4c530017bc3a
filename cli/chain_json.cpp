#include "cli/chain_json.hpp"

#include <nlohmann/json.hpp>

#include "base/text.hpp"

namespace lockfilter::cli {
namespace {

Json number_or_null(std::optional<std::uint64_t> number) { return number ? Json(*number) : Json(); }

Json state_json(const waits::Link& link) {
  if (link.is_stopped) return "stopped";
  return link.task.one_of_threads == 0 ? Json(name_of(link.state)) : Json();
}

Json waits_for_json(const waits::Link& link) {
  if (!link.waits_for) return nullptr;
  const std::optional<waits::NamedLock>& lock = link.waits_for->lock;
  Json json{{"name", lock ? Json(lock->text()) : Json()},
            {"label", lock ? Json(lock->label()) : Json()},
            {"kind", link.waits_for->kind},
            {"class", text_or_null(lock && lock->object ? lock->object->lock_class : "")},
            {"object", text_or_null(link.waits_for->object)}};
  json.update(suspects_json(link.suspects.get()));
  return json;
}

}  // namespace

Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(printable(text)); }

Json task_json(const waits::Task& task) {
  return {{"comm", printable(task.comm)},
          {"pid", task.pid},
          {"tid", task.one_of_threads == 0 ? Json(task.tid) : Json()},
          {"cgroup", text_or_null(task.cgroup)},
          {"container", text_or_null(task.container)}};
}

Json activity_json(const waits::Activity& activity) {
  return {{"operation", text_or_null(activity.operation.name)},
          {"detail", text_or_null(activity.operation.detail)},
          {"cause", name_of(activity.cause)},
          {"cause_object", text_or_null(activity.cause_object)},
          {"stack", activity.functions()}};
}

Json suspects_json(const waits::Suspects* suspects) {
  if (!suspects) return {{"suspects", nullptr}, {"suspect_count", nullptr}, {"holder_count", nullptr}};
  Json tasks = Json::array();
  for (const waits::Task& task : suspects->tasks) tasks.push_back(task_json(task));
  return {{"suspects", std::move(tasks)},
          {"suspect_count", suspects->count},
          {"holder_count", number_or_null(suspects->holders)}};
}

Json chain_json(const waits::Chain& chain) {
  Json links = Json::array();
  for (const waits::Link& link : chain.links) {
    Json json = task_json(link.task);
    json["state"] = state_json(link);
    json["evidence"] = links.empty() ? Json() : Json(waits::name_of(link.evidence));
    json["off_cpu_ns"] = number_or_null(link.off_cpu_ns);
    json.update(activity_json(link));
    json["user_stack"] = link.user_stack.empty() ? Json() : Json(link.user_stack);
    json["waits_for"] = waits_for_json(link);
    links.push_back(std::move(json));
  }
  return {{"wait_ns", chain.wait_ns},
          {"victims", chain.victims},
          {"cycle", chain.is_cycle()},
          {"cause", name_of(chain.cause().cause)},
          {"cause_object", text_or_null(chain.cause().cause_object)},
          {"limit", text_or_null(chain.cause().limit.value)},
          {"limit_file", text_or_null(chain.cause().limit.file)},
          {"omitted_links", chain.omitted_links},
          {"links", std::move(links)}};
}

}  // namespace lockfilter::cli
