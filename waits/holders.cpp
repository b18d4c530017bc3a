#include "waits/holders.hpp"

#include <algorithm>

namespace lockfilter::waits {
namespace {

constexpr std::size_t most_links_from_look = 16;

class Holders {
 public:
  Holders(LockBlame& blame, KernelFacts& kernel, const Run& run)
      : blame_(blame), kernel_(kernel), run_(run) {}

  void add(const Culprit& culprit, Share share) {
    const auto ns = static_cast<std::uint64_t>(share.ns);
    if (culprit.state == LF_NAMED_BY_RELEASE) return add_suspects(ns);
    if (culprit.state >= LF_HANDOFF) {
      (culprit.state == LF_HANDOFF ? blame_.handoff_ns : blame_.unknown_ns) += ns;
      return;
    }

    Chain chain{.links = {link_of(culprit, share.evidence)}, .wait_ns = ns};
    for (const auto& [holding, evidence] : culprit.beyond) {
      if (holding.state < LF_HANDOFF) chain.links.push_back(link_of(holding, evidence));
    }
    // Whoever thaws a file system lets go of its lock, but was not what kept the others waiting.
    const auto frozen = std::ranges::find(chain.links, Cause::frozen, &Link::cause);
    if (frozen != chain.links.end()) chain.links.erase(frozen + 1, chain.links.end());
    const bool is_handoff = culprit.last().state == LF_HANDOFF;
    if (!is_handoff) carry_on(chain);
    add(std::move(chain), is_handoff);
  }

  void finish() {
    for (auto& [key, holder] : distinct_) {
      std::ranges::stable_sort(holder.chains, std::greater{}, &Chain::wait_ns);
      blame_.holders.push_back(std::move(holder));
    }
    std::ranges::stable_sort(blame_.holders, std::greater{}, &Holder::blamed_ns);
  }

 private:
  Link link_of(const Holding& holding, lf_evidence evidence) {
    const auto state = static_cast<State>(holding.state);
    Link link{explain(state, holding.stack, kernel_), describe(holding.task, kernel_, run_.started), state,
              evidence};
    if (holding.awaited)
      link.wait_for(name(holding.awaited->lock, holding.awaited->object, kernel_),
                    link.operation.detail != "FIFREEZE");
    return link;
  }

  /// Traces can differ in what turns out not to matter, such as the device of a task that only waits for a
  /// CPU.
  void add(Chain chain, bool is_handoff) {
    const Link& first = chain.links.front();
    const std::string key = concat(
        first.task.tid, '\0', first.task.comm, '\0', first.task.cgroup_id, name_of(first.state),
        first.waits_for && first.waits_for->lock ? first.waits_for->lock->text() : "", '\0', first.key());
    Holder& holder = distinct_.try_emplace(key, Holder{first}).first->second;
    holder.blamed_ns += chain.wait_ns;
    if (is_handoff && chain.links.size() == 1) holder.handoff_ns += chain.wait_ns;
    if (chain.links.size() > 1 || chain.is_cycle()) holder.chains.push_back(std::move(chain));
  }

  template <class Test>
  std::optional<std::size_t> find_in_look(const Test& test) const {
    for (std::size_t i = 0; run_.look && i < run_.look->entries.size(); ++i) {
      if (test(run_.look->entries[i].link)) return i;
    }
    return std::nullopt;
  }

  void carry_on(Chain& chain) const {
    const Link& last = chain.links.back();
    const auto entry = find_in_look([&](const Link& link) {
      return link.task.tid == last.task.tid && link.waits_for && last.state == State::sleeping &&
             link.functions() == last.functions() &&
             (!last.waits_for || last.waits_for->text == link.waits_for->text);
    });
    if (!entry) return;

    Chain rest = run_.look->chain_from(*entry, most_links_from_look);
    rest.links.front().evidence = last.evidence;
    if (!last.user_stack.empty()) rest.links.front().user_stack = last.user_stack;
    chain.links.pop_back();
    // A cycle leads back to links that the samples have found already.
    for (Link& link : rest.links) {
      const auto is_it = [&](const Link& earlier) { return earlier.task.tid == link.task.tid; };
      if (rest.is_cycle() && std::ranges::any_of(chain.links, is_it)) break;
      chain.links.push_back(std::move(link));
    }
    chain.cycle_length = rest.cycle_length;
    chain.omitted_links = rest.omitted_links;
  }

  /// They are charged only if there are no more of them than the lock has holders.
  void add_suspects(std::uint64_t ns) {
    blame_.unknown_ns += ns;
    const auto waiter = find_in_look([this](const Link& link) {
      return link.waits_for && link.waits_for->lock &&
             link.waits_for->lock->id.address == blame_.lock.id.address;
    });
    if (!waiter) return;
    const Look::Entry& entry = run_.look->entries[*waiter];
    blame_.suspects = entry.link.suspects;
    if (blame_.suspects && !blame_.suspects->fit_the_count()) return;

    for (const std::size_t holder : entry.next) {
      Chain chain = run_.look->chain_from(holder, most_links_from_look);
      chain.links.front().evidence = entry.evidence;
      chain.wait_ns = ns / (blame_.suspects ? blame_.suspects->holders.value_or(1) : entry.next.size());
      blame_.unknown_ns -= chain.wait_ns;
      add(std::move(chain), false);
    }
  }

  LockBlame& blame_;
  KernelFacts& kernel_;
  const Run& run_;
  std::map<std::string, Holder> distinct_;
};

}  // namespace

NamedLock name(LockId lock, const ObjectPtr& object, KernelFacts& kernel) {
  NamedLock named = kernel.name(lock);
  named.object = object;
  return named;
}

void add_holders(LockBlame& blame, const std::map<Culprit, Share>& shares, KernelFacts& kernel,
                 const Run& run) {
  Holders holders(blame, kernel, run);
  for (const auto& [culprit, share] : shares) holders.add(culprit, share);
  holders.finish();
}

}  // namespace lockfilter::waits
