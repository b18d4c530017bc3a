#include "stalls/output/flame_graph.hpp"

#include <functional>
#include <set>

#include "profile/report/formats.hpp"

namespace lockfilter::stalls {
namespace {

using report::FlameGraph;
using Origin = FlameGraph::Origin;
using Sink = std::function<void(FlameGraph::Path, std::optional<State>, std::uint64_t)>;

/// It is repeated with each of many stacks.
FlameGraph::Step label_step(const std::string& label) {
  return {report::shortened(printable(label), 1024), Origin::key};
}

void add_frames(const Link& link, FlameGraph::Path& steps) {
  for (auto frame = link.user_stack.rbegin(); frame != link.user_stack.rend(); ++frame)
    steps.emplace_back(*frame, Origin::user);
  for (auto frame = link.stack.rbegin(); frame != link.stack.rend(); ++frame)
    steps.emplace_back(frame->function, Origin::kernel);
}

/// Its stack tells what it waits for, but it must not pass for the holder.
void add_victim_alone(const Chain& chain, const Sink& add) {
  const Link& victim = chain.links.front();
  FlameGraph::Path steps{label_step(victim.awaited_text()), label_step("no known holder"),
                         label_step("victim " + victim.task.comm)};
  add_frames(victim, steps);
  add(std::move(steps), std::nullopt, chain.wait_ns);
}

void add_path(const std::string& label, const Chain& path, const Sink& add) {
  FlameGraph::Path steps{label_step(label)};
  bool is_guess = false;
  for (const Link& link : path.links) {
    is_guess |= link.evidence == LF_BY_STACK;
    steps.push_back(label_step(hedged(link.task.comm, is_guess)));
  }
  const Link& root = path.links.back();
  add_frames(root, steps);
  add(std::move(steps), root.has_state() ? std::optional(root.state) : std::nullopt, path.wait_ns);
}

void add_lock(const LockBlame& lock, const Sink& add) {
  const std::string label = name_of(lock.lock);
  const auto add_row = [&](std::string_view name, std::uint64_t ns) {
    if (ns > 0) add({label_step(label), label_step(std::string(name))}, std::nullopt, ns);
  };
  // Whoever thawed it did not keep the others waiting.
  if (!lock.chains.empty() && !lock.chains.front().holder() &&
      lock.chains.front().cause().cause == Cause::frozen)
    return add_row(name_of(Cause::frozen), lock.wait_ns);
  for (const Chain& path : paths_of(lock.holders)) add_path(label, path, add);
  std::uint64_t unknown_ns = lock.unknown_ns;
  for (const auto& [cause, ns] : lock.without_holder_ns) {
    add_row(name_of(cause), ns);
    unknown_ns -= ns;
  }
  add_row("handoff", lock.handoff_ns);
  add_row("unknown", unknown_ns);
}

void add_stacks(std::span<const Report* const> reports, const Sink& add) {
  for (const Report* report : reports) {
    for (const LockBlame& lock : report->locks) add_lock(lock, add);
    for (std::size_t i = 0; report->times && i < report->times->sleeps.size(); ++i) {
      const Sleep& sleep = report->times->sleeps[i];
      if (sleep.is_idle != false) continue;
      for (const Chain& path : paths_of(sleep.wakers)) add_path(sleep.awaited_text(), path, add);
      if (sleep.wakers.empty()) add_victim_alone({.links = {sleep}, .wait_ns = sleep.ns}, add);
    }
    for (const Stuck& stuck : report->stuck) {
      const Chain& chain = stuck.chain;
      chain.holder() ? add_path(chain.links.front().awaited_text(), chain.from_holder(), add)
                     : add_victim_alone(chain, add);
    }
  }
}

}  // namespace

std::string folded(std::span<const Report* const> reports) {
  std::map<FlameGraph::Path, std::uint64_t> weights;
  add_stacks(reports, [&](FlameGraph::Path path, auto /*state*/, std::uint64_t ns) {
    weights[std::move(path)] += ns;
  });
  return report::folded(weights);
}

std::string pprof(std::span<const Report* const> reports, const std::vector<std::string>& warnings) {
  std::set<report::Frame> frames;
  std::set<report::Stack> stacks;
  report::Metric metric{.is_time = true};
  add_stacks(reports, [&](const FlameGraph::Path& path, std::optional<State> state, std::uint64_t ns) {
    report::Stack stack;
    for (auto step = path.rbegin(); step != path.rend(); ++step) {
      const bool in_kernel = step->second == Origin::kernel;
      stack.push_back(&*frames.insert({step->first, in_kernel ? "[kernel]" : "", in_kernel}).first);
    }
    metric.rows.push_back({{.state = state, .stack = &*stacks.insert(std::move(stack)).first}, 1, ns});
  });
  report::Profile profile{.warnings = warnings};
  if (reports.size() == 1 && reports.front()->duration_ns > 0)
    profile.duration_ns = reports.front()->duration_ns;
  return report::pprof(profile, metric, {report::Key::state});
}

FlameGraph flame_graph_of(std::span<const Report* const> reports) {
  FlameGraph graph;
  add_stacks(reports, std::bind_front(&FlameGraph::add, &graph));
  return graph;
}

}  // namespace lockfilter::stalls
