#include "stalls/output/timeline.hpp"

#include <algorithm>

#include "profile/report/trace.hpp"
#include "stalls/output/chain_text.hpp"
#include "stalls/output/flame_graph.hpp"
#include "stalls/output/text.hpp"

namespace lockfilter::stalls {
namespace {

std::string sentence_of(const Report& report) {
  if (report.command == Report::Command::watch) return report.incident.summary;
  const std::optional<Chain> chain = chain_of_cause(report);
  return chain ? cause_text(*chain) : "";
}

/// With a `process`, all of its tracks go in that one.
void add_tracks(const Report& report, std::optional<std::int64_t> process, report::Trace& trace) {
  // Tasks outside our PID namespace all have the number 0, so they get numbers that the kernel never gives.
  std::int64_t spare_number = 1 << 22;
  std::map<std::uint32_t, report::Trace::Track> tracks;
  for (const auto& [task, stretches] : timeline_of(report).lanes) {
    const bool is_own_number = task.tid != 0 && !tracks.contains(task.tid);
    const report::Trace::Track track{process.value_or(task.pid), is_own_number ? task.tid : ++spare_number};
    if (is_own_number) tracks[task.tid] = track;
    trace.name_thread(track, hedged(task.comm, is_guess(task, report)));
    if (!process && task.pid == task.tid) trace.name_process(task.pid, task.comm);
    for (const auto& [begin, end, state] : stretches) {
      if (begin < end)
        trace.add_slice(track, state == "waiting" ? "waiting for a lock" : state, "state", begin, end);
    }
  }
  for (const auto& [time, waker, sleeper] : report.wake_ups.value_or(std::vector<WakeUp>{})) {
    if (tracks.contains(waker) && tracks.contains(sleeper))
      trace.add_wake_up(tracks[waker], tracks[sleeper], time);
  }
}

}  // namespace

Lanes timeline_of(const Report& report) {
  if (report.command != Report::Command::why) return {report.lanes, report.duration_ns};
  constexpr std::size_t max_lanes = 100;
  std::vector<const Link*> links;
  Lanes timeline;
  for (const Stuck& stuck : report.stuck) {
    for (const Link& link : stuck.chain.links) {
      const auto is_it = [&](const Link* other) { return other->task.is(link.task); };
      if (links.size() == max_lanes || std::ranges::any_of(links, is_it)) continue;
      links.push_back(&link);
      timeline.duration_ns = std::max(timeline.duration_ns, link.off_cpu_ns.value_or(0));
    }
  }
  for (const Link* link : links) {
    Lane& lane = timeline.lanes.emplace_back(Lane{link->task});
    if (!link->off_cpu_ns || !link->has_state()) continue;
    lane.stretches.push_back({timeline.duration_ns - *link->off_cpu_ns, timeline.duration_ns,
                              std::string(link->cause == Cause::lock ? "waiting" : name_of(link->state))});
  }
  return timeline;
}

std::string trace_of(std::span<const Report* const> reports, const std::vector<std::string>& warnings) {
  report::Trace trace;
  if (reports.size() == 1) {
    add_tracks(*reports.front(), std::nullopt, trace);
    return trace.json(sentence_of(*reports.front()), warnings);
  }
  std::int64_t process = 0;
  for (const Report* report : reports) {
    const std::string title =
        formatted("{} {} {}", report->incident.started, report->incident.host, sentence_of(*report));
    trace.name_process(++process, trim(title));
    add_tracks(*report, process, trace);
  }
  return trace.json("", warnings);
}

bool is_guess(const Task& task, const Report& report) {
  if (report.incident.root && report.incident.root->is(task)) return report.incident.root_is_guess();
  bool is_guessed = false;
  for (const Chain* chain : report.chains()) {
    bool follows_guess = false;
    for (const Link& link : std::span(chain->links).subspan(1)) {
      follows_guess |= link.evidence == LF_BY_STACK;
      if (link.task.is(task) && !follows_guess) return false;
      is_guessed |= link.task.is(task);
    }
  }
  return is_guessed;
}

}  // namespace lockfilter::stalls
