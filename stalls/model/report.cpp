#include "stalls/model/report.hpp"

#include <algorithm>

#include "base/vectors.hpp"

namespace lockfilter::stalls {
namespace {

constexpr std::array kinds_of_loss{&Losses::untimed_waits, &Losses::unsampled_waits,
                                   &Losses::lost_wait_ns,  &Losses::lost_samples,
                                   &Losses::missed_hooks,  &Losses::unclocked_switches};

/// The one that waited most, of those that are not links of the path at other times. If all are, the one that
/// it leads back to.
const Victim& victim_behind(const Chain& path, const std::vector<Victim>& victims) {
  return *std::ranges::max_element(victims, {}, [&](const Victim& each) {
    const bool is_link =
        std::ranges::any_of(path.links, [&](const Link& link) { return link.task.is(each.task); });
    return std::pair(!is_link, is_link && path.is_cycle() && path.links.back().task.is(each.task));
  });
}

/// Those that differ only in their stacks are one.
std::vector<Chain> distinct_paths_of(const std::vector<Holder>& holders) {
  std::map<std::string, Chain> distinct;
  for (Chain& path : paths_of(holders)) {
    std::string key = formatted("{} ", path.cycle_length);
    for (const Link& link : path.links) {
      key += formatted("{} {}{}{}{}{}{}{}", link.task.tid, link.task.started, name_of(link.evidence),
                       link.is_unseen, link.operation.name, name_of(link.cause), link.cause_object, '\0');
    }
    const std::uint64_t ns = std::exchange(path.wait_ns, 0);
    distinct.try_emplace(key, std::move(path)).first->second.wait_ns += ns;
  }
  return transformed(distinct, [](const auto& entry) { return entry.second; });
}

Chain from_victim(Link victim, Chain path) {
  if (path.cycle_length == path.links.size() && path.links.back().task.is(victim.task)) path.links.pop_back();
  path.links.insert(path.links.begin(), std::move(victim));
  return path;
}

}  // namespace

std::string Holder::row_key() const {
  return formatted("{} {} {} {}{}{}{}{}{}{}{}", last_of_readers > 0, task.tid, task.started, task.comm, '\0',
                   task.cgroup_id, has_state() ? name_of(state) : "", name_of(evidence),
                   awaited_lock() ? awaited_lock()->text() : awaited_text(), '\0', key());
}

std::string Sleep::row_key() const {
  return formatted("{} {} {}", Holder{*this}.row_key(), is_idle ? int{*is_idle} : -1,
                   static_cast<int>(ending));
}

void Sleep::derive_chains() {
  if (is_idle != false) return;
  for (Chain& path : distinct_paths_of(wakers)) chains.push_back(from_victim(*this, std::move(path)));
  std::ranges::stable_sort(chains, std::greater{}, &Chain::wait_ns);
}

Times Times::of(std::span<const lf_times> parts) {
  Times times;
  std::uint64_t on_cpu_or_in_waits = 0;
  for (const lf_times& part : parts) {
    on_cpu_or_in_waits += part.on_cpu + part.off_cpu_in_waits;
    times.runnable_ns += part.runnable;
    times.lock_ns += part.in_waits;
    times.other_ns += part.asleep;
  }
  times.running_ns = on_cpu_or_in_waits - std::min(times.lock_ns, on_cpu_or_in_waits);
  return times;
}

Losses& Losses::operator+=(const Losses& more) {
  for (const auto count : kinds_of_loss) this->*count += more.*count;
  return *this;
}

void Losses::raise_to(const Losses& other) {
  for (const auto count : kinds_of_loss) this->*count = std::max(this->*count, other.*count);
}

Losses Losses::operator-(const Losses& earlier) const {
  Losses since = *this;
  for (const auto count : kinds_of_loss) since.*count -= earlier.*count;
  return since;
}

Link LockBlame::link_of(const Victim& victim) const {
  Link link{.task = victim.task, .state = State::sleeping, .suspects = suspects};
  link.operation.name = victim.requests.front().operation;
  link.wait_for(lock, victim.requests.front().reads);
  return link;
}

std::vector<Chain> paths_of(const std::vector<Holder>& holders) {
  std::vector<Chain> paths;
  for (const Holder& holder : holders) {
    std::uint64_t left = holder.blamed_ns;
    for (const Chain& chain : holder.chains) left -= paths.emplace_back(chain).wait_ns;
    if (left > 0) paths.push_back({.links = {static_cast<const Link&>(holder)}, .wait_ns = left});
  }
  return paths;
}

void LockBlame::derive_chains() {
  chains.clear();
  if (victims.empty()) return;
  const Chain of_victim_alone{
      .links = {link_of(victims.front())}, .wait_ns = wait_ns, .victims = victims.size()};
  if (of_victim_alone.cause().cause == Cause::frozen &&
      (holders.empty() || holders.front().evidence == LF_BY_RELEASE))
    return chains.push_back(of_victim_alone);

  for (const Chain& path : distinct_paths_of(holders))
    chains.emplace_back(from_victim(link_of(victim_behind(path, victims)), path)).victims = victims.size();
  for (const auto& [cause, ns] : without_holder_ns) {
    chains.emplace_back(of_victim_alone).wait_ns = ns;
    chains.back().links.front().wait_without_holder(cause);
  }
  std::ranges::stable_sort(chains, std::greater{}, &Chain::wait_ns);
}

void Lane::count_from(std::uint64_t began, std::uint64_t ended) {
  for (Stretch& stretch : stretches) {
    for (std::uint64_t* time : {&stretch.begin, &stretch.end})
      *time = std::clamp(*time, began, ended) - began;
  }
}

std::string Incident::kind() const {
  return formatted("{}{}{}{}{}{}", lock_class, '\0', root ? without_cpu(root->comm) : "", '\0', cause,
                   root_is_guess() ? "?" : "");
}

std::vector<const Chain*> Report::chains() const {
  std::vector<const Chain*> all;
  for (const LockBlame& lock : locks) {
    for (const Chain& chain : lock.chains) all.push_back(&chain);
  }
  for (std::size_t i = 0; times && i < times->sleeps.size(); ++i) {
    for (const Chain& chain : times->sleeps[i].chains) all.push_back(&chain);
  }
  for (const Stuck& each : stuck) all.push_back(&each.chain);
  return all;
}

const Chain* Report::chain_to_root() const {
  std::vector<const Chain*> all = chains();
  std::erase_if(all, [this](const Chain* chain) {
    const Task& last = chain->links.back().task;
    return !incident.root || last.pid != incident.root->pid || last.tid != incident.root->tid;
  });
  const auto reach = [this](const Chain* chain) {
    return std::tuple(name_of(chain->cause().cause) == incident.cause, chain->links.size(), chain->wait_ns);
  };
  return all.empty() ? nullptr : std::ranges::max(all, {}, reach);
}

bool is_negligible(std::uint64_t wait_ns, std::uint64_t longest_ns, std::uint64_t duration_ns) {
  constexpr std::uint64_t noticeable_ns = 100'000'000;
  return wait_ns < duration_ns / 50 && longest_ns < noticeable_ns;
}

}  // namespace lockfilter::stalls
