#include "stalls/output/flame_graph.hpp"

#include <functional>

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

void add_path(const std::string& label, const Chain& path, const Sink& add) {
  FlameGraph::Path steps{label_step(label)};
  bool is_guess = false;
  for (const Link& link : path.links) {
    is_guess |= link.evidence == LF_BY_STACK;
    steps.push_back(label_step(hedged(link.task.comm, is_guess)));
  }
  const Link& root = path.links.back();
  for (auto frame = root.user_stack.rbegin(); frame != root.user_stack.rend(); ++frame)
    steps.emplace_back(*frame, Origin::user);
  for (auto frame = root.stack.rbegin(); frame != root.stack.rend(); ++frame)
    steps.emplace_back(frame->function, Origin::kernel);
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
    }
    for (const Stuck& stuck : report->stuck) {
      const Chain& chain = stuck.chain;
      add_path(chain.links.front().awaited_text(), chain.holder() ? chain.from_holder() : chain, add);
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

FlameGraph flame_graph_of(std::span<const Report* const> reports) {
  FlameGraph graph;
  add_stacks(reports, std::bind_front(&FlameGraph::add, &graph));
  return graph;
}

}  // namespace lockfilter::stalls
