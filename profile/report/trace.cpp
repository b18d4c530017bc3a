#include "profile/report/trace.hpp"

#include <cmath>
#include <nlohmann/json.hpp>

#include "base/text.hpp"
#include "base/vectors.hpp"

namespace lockfilter::report {
namespace {

double microseconds(std::uint64_t ns) { return ns / 1e3; }

}  // namespace

void Trace::add(Track track, std::string_view phase, std::string_view name, std::string_view category,
                std::uint64_t time, const nlohmann::ordered_json& more) {
  nlohmann::ordered_json event{{"ph", phase},
                               {"name", printable(name)},
                               {"cat", category},
                               {"pid", track.pid},
                               {"tid", track.tid},
                               {"ts", microseconds(time)},
                               {"args", nlohmann::ordered_json::object()}};
  event.update(more);
  events_.append(events_.empty() ? "\n" : ",\n").append(event.dump());
}

void Trace::name_process(std::int64_t pid, std::string_view name) {
  add({pid, pid}, "M", "process_name", "__metadata", 0, {{"args", {{"name", printable(name)}}}});
}

void Trace::name_thread(Track track, std::string_view name) {
  add(track, "M", "thread_name", "__metadata", 0, {{"args", {{"name", printable(name)}}}});
}

void Trace::add_slice(Track track, std::string_view name, std::string_view category, std::uint64_t begin,
                      std::uint64_t end) {
  // Readers add these two up, and a rounding error must not make a slice overlap the next.
  double length = microseconds(end - begin);
  while (microseconds(begin) + length > microseconds(end))
    length = std::nextafter(microseconds(begin) + length, 0) - microseconds(begin);
  add(track, "X", name, category, begin, {{"dur", length}});
}

void Trace::add_async_slice(Track track, std::string_view name, std::uint64_t begin, std::uint64_t end) {
  add(track, "b", name, "hold", begin, {{"id", ++ids_}});
  add(track, "e", name, "hold", end, {{"id", ids_}});
}

// Each end of an arrow is bound to a slice of its track, time and category.
void Trace::add_wake_up(Track waker, Track sleeper, std::uint64_t time) {
  add_slice(waker, "wakes", "wake", time, time);
  add(waker, "s", "wake-up", "wake", time, {{"id", ++ids_}});
  add_slice(sleeper, "is woken", "wake", time + 1, time + 1);
  add(sleeper, "f", "wake-up", "wake", time + 1, {{"id", ids_}, {"bp", "e"}});
}

std::string Trace::json(std::string_view title, const std::vector<std::string>& warnings) const {
  const nlohmann::ordered_json about{{"title", printable(title)},
                                     {"warnings", transformed(warnings, printable)}};
  return formatted("{{\"otherData\":{},\"traceEvents\":[{}\n]}}\n", about.dump(), events_);
}

}  // namespace lockfilter::report
