#include "stalls/model/snapshot.hpp"

#include <algorithm>

#include "stalls/model/root.hpp"

namespace lockfilter::stalls {
namespace {

/// Where the chain from an entry ends.
struct End {
  std::size_t top = 0, length = 0;
};

/// Walks each link once, however many chains go through it.
class Ends {
 public:
  explicit Ends(const Snapshot& snapshot) : snapshot_(snapshot), ends_(snapshot.entries.size()) {}

  End of(std::size_t entry) {
    std::vector<std::size_t> path;
    std::size_t at = entry;
    // An entry that this walk meets again closes a cycle, and so stays its own top.
    while (ends_[at].length == 0) {
      ends_[at] = {at, 1};
      if (snapshot_.entries[at].next.empty()) break;
      path.push_back(at);
      at = snapshot_.entries[at].next.front();
    }
    End end = ends_[at];
    for (auto step = path.rbegin(); step != path.rend(); ++step) {
      end = *step == at ? ends_[at] : End{end.top, end.length + 1};
      ends_[*step] = end;
    }
    return ends_[entry];
  }

 private:
  const Snapshot& snapshot_;
  std::vector<End> ends_;
};

std::string key_of_top(const Snapshot& snapshot, std::size_t top) {
  const Snapshot::Entry& entry = snapshot.entries[top];
  const Link& link = entry.link;
  const bool has_no_object = !link.waits_for || entry.is_in_ordinary_sleep || link.cause == Cause::no_cpu;
  if (!entry.next.empty() || (!entry.is_victim && has_no_object)) return formatted("task {}", top);
  if (link.cause == Cause::lock && link.awaited_lock())
    return formatted("lock {}", link.awaited_lock()->id.address);
  if (std::string resource = resource_key(link); !resource.empty()) return resource;
  // Tasks that wait for nothing with a name share a root only if they sleep in the same function.
  return formatted("{} {}", name_of(link.cause), link.stack.empty() ? "" : link.stack.front().function);
}

}  // namespace

const Snapshot::Entry* Snapshot::waiter_for(Address lock) const {
  const Entry* found = nullptr;
  for (const Entry& entry : entries) {
    const NamedLock* awaited = entry.link.awaited_lock();
    if (!awaited || awaited->id.address != lock) continue;
    // A waiter that has run since the snapshot began has no holders, so another is better.
    if (!entry.next.empty()) return &entry;
    if (!found) found = &entry;
  }
  return found;
}

Chain Snapshot::chain_from(std::size_t entry, std::size_t max_links) const {
  Chain chain;
  std::vector<std::size_t> path{entry};
  for (std::map<std::size_t, std::size_t> places{{entry, 0}};
       !entries[path.back()].next.empty() && !chain.is_cycle();) {
    const auto [next, is_new] = places.try_emplace(entries[path.back()].next.front(), path.size());
    chain.cycle_length = path.size() - next->second;
    if (is_new) path.push_back(next->first);
  }

  chain.omitted_links = path.size() - std::min(path.size(), max_links);
  for (std::size_t i = 0; i < path.size(); ++i) {
    const std::size_t first = i;
    if (chain.omitted_links > 0 && i == max_links / 2) i += chain.omitted_links;
    Link& link = chain.links.emplace_back(entries[path[i]].link);
    // The link after a gap is only as sure as the least sure in it.
    for (std::size_t step = std::max<std::size_t>(first, 1); step <= i; ++step)
      link.evidence = std::max(link.evidence, entries[path[step - 1]].evidence);
  }
  return chain;
}

Stuck Stuck::behind(Chain chain) {
  const auto snapshot = std::make_shared<Snapshot>();
  const std::size_t count = chain.links.size();
  for (const Link& link : chain.links) {
    if (!snapshot->entries.empty()) snapshot->entries.back().next = {snapshot->entries.size()};
    snapshot->entries.push_back({.link = link, .is_victim = snapshot->entries.empty()});
  }
  if (chain.is_cycle()) snapshot->entries.back().next = {count - std::min(chain.cycle_length, count)};
  Stuck stuck = std::move(find_stuck(snapshot).front());
  stuck.chain = std::move(chain);
  return stuck;
}

std::vector<Stuck> find_stuck(const std::shared_ptr<const Snapshot>& shared) {
  constexpr std::size_t max_listed = 100;
  const Snapshot& snapshot = *shared;
  Ends ends(snapshot);
  std::map<std::string, Stuck> by_key;
  std::vector<bool> is_placed(snapshot.entries.size());
  for (std::size_t victim = 0; victim < snapshot.entries.size(); ++victim) {
    if (!snapshot.entries[victim].is_victim) continue;
    const std::size_t top = ends.of(victim).top;
    Stuck& root = by_key[key_of_top(snapshot, top)];
    root.victims.push_back(victim);
    // In a cycle this goes on past the top, so that all its members are in the tree.
    for (std::size_t at = victim; !is_placed[at];) {
      is_placed[at] = true;
      const std::vector<std::size_t>& next = snapshot.entries[at].next;
      (at == top ? root.tops : root.waiters[next.front()]).push_back(at);
      if (!next.empty()) at = next.front();
    }
  }

  const auto wait_of = [&](std::size_t entry) { return snapshot.entries[entry].link.off_cpu_ns.value_or(0); };
  std::vector<Stuck> roots;
  for (auto& [key, root] : by_key) {
    std::ranges::stable_sort(root.victims, std::greater{}, wait_of);
    root.snapshot = shared;
    for (const std::size_t victim :
         std::span(root.victims).first(std::min(root.victims.size(), max_listed))) {
      const Link& link = snapshot.entries[victim].link;
      root.longest_waiters.push_back({link.task, link.off_cpu_ns, link.operation.name});
    }
    root.chain = snapshot.chain_from(
        std::ranges::max(root.victims, {}, [&](std::size_t each) { return ends.of(each).length; }));
    root.chain.victims = root.victims.size();
    root.chain.may_be_idle = std::ranges::all_of(
        root.victims, [&](std::size_t each) { return snapshot.entries[each].may_be_idle; });
    for (const std::size_t victim : root.victims) root.chain.wait_ns += wait_of(victim);
    roots.push_back(std::move(root));
  }
  std::ranges::stable_sort(roots, std::greater{}, [](const Stuck& root) {
    return std::pair(!root.chain.may_be_idle, root.chain.wait_ns);
  });
  return roots;
}

}  // namespace lockfilter::stalls
