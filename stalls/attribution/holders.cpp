#include "stalls/attribution/holders.hpp"

#include <algorithm>

namespace lockfilter::stalls {
namespace {

constexpr std::size_t max_links_from_snapshot = 16;

std::optional<Cause> cause_without_holder(unsigned finding) {
  if (finding == LF_OWNER_EXITED) return Cause::owner_exited;
  if (finding == LF_LOCKED_AT_FORK) return Cause::forked;
  return finding == LF_HELD_FOR_IO ? std::optional(Cause::disk) : std::nullopt;
}

/// A worker that was idle held nothing, even if one of its later work items let go of the lock.
bool is_idle_worker(const Link& link) {
  const std::vector<std::string_view> functions = link.functions();
  const auto innermost = std::ranges::find_if_not(functions, report::is_scheduler);
  return link.evidence == LF_BY_RELEASE && innermost != functions.end() && *innermost == "worker_thread";
}

class Holders {
 public:
  Holders(LockBlame& blame, KernelFacts& kernel, const Run& run, std::string journal)
      : blame_(blame), kernel_(kernel), run_(run), journal_(std::move(journal)) {}

  void add(const HoldingChain& holder, Share share) {
    const auto ns = static_cast<std::uint64_t>(share.ns);
    if (holder.state == LF_NAMED_BY_RELEASE) return add_from_snapshot(ns);
    if (const auto cause = cause_without_holder(holder.state)) blame_.without_holder_ns[*cause] += ns;
    if (holder.state >= LF_HANDOFF) {
      (holder.state == LF_HANDOFF ? blame_.handoff_ns : blame_.unknown_ns) += ns;
      return;
    }

    Chain chain{.links = {link_of(holder, share.evidence)}, .wait_ns = ns};
    const Holding* last = &holder;
    for (const auto& [holding, evidence] : holder.beyond) {
      if (holding.state >= LF_HANDOFF) continue;
      chain.links.push_back(link_of(holding, evidence));
      last = &holding;
    }
    // Whoever thaws a file system lets go of its lock, but was not what kept the others waiting.
    const std::size_t sampled_links = chain.links.size();
    const auto frozen = std::ranges::find(chain.links, Cause::frozen, &Link::cause);
    if (frozen != chain.links.end()) chain.links.erase(frozen + 1, chain.links.end());
    chain.links.erase(std::ranges::find_if(chain.links, is_idle_worker), chain.links.end());
    if (chain.links.empty()) {
      blame_.unknown_ns += ns;
      return;
    }
    if (chain.links.size() == sampled_links) end(chain, *last, holder.last());
    add(std::move(chain), holder.last().state == LF_HANDOFF);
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
      link.wait_for(name(holding.awaited->lock, holding.awaited->object, kernel_), holding.awaited->reads);
    if (holding.kind) holding.kind->describe(link);
    link.is_unseen = holding.is_unseen;
    link.last_of_readers = holding.last_of_readers;
    return link;
  }

  /// `found` is what the samples say of the lock that the `last` holder waited for, or else that holder.
  void end(Chain& chain, const Holding& last, const Holding& found) const {
    if (const auto cause = cause_without_holder(found.state)) {
      chain.links.back().wait_without_holder(*cause);
    } else if (found.state == LF_CYCLE) {
      chain.cycle_length =
          chain.links.end() - std::ranges::find(chain.links, std::pair(found.task.tid, found.task.started),
                                                [](const Link& link) { return link.task.identity(); });
    } else if (found.state != LF_HANDOFF) {
      carry_on(chain, last);
    }
  }

  /// Traces can differ in what turns out not to matter, such as the device of a task that only waits for a
  /// CPU.
  void add(Chain chain, bool is_handoff) {
    for (std::size_t i = 0; i < chain.links.size(); ++i) {
      Link& link = chain.links[i];
      // The journal's own thread has no system call that would tell its device.
      const std::string& journal = i == 0 ? journal_
                                   : chain.links[i - 1].cause == Cause::journal
                                       ? chain.links[i - 1].cause_object
                                       : std::string();
      if ((link.cause == Cause::disk || link.cause == Cause::journal) && link.cause_object.empty())
        link.cause_object = journal;
      if (run_.usage) run_.usage->name_users(link, kernel_);
    }
    const Holder first{chain.links.front()};
    Holder& holder = distinct_.try_emplace(first.row_key(), first).first->second;
    holder.blamed_ns += chain.wait_ns;
    holder.last_of_readers = std::max(holder.last_of_readers, first.last_of_readers);
    if (first.evidence == LF_BY_STACK && waiter_in_snapshot())
      blame_.suspects = waiter_in_snapshot()->link.suspects;
    if (is_handoff && chain.links.size() == 1) holder.handoff_ns += chain.wait_ns;
    if (chain.links.size() > 1 || chain.is_cycle()) holder.chains.push_back(std::move(chain));
  }

  const Snapshot::Entry* waiter_in_snapshot() const {
    return run_.snapshot ? run_.snapshot->waiter_for(blame_.lock.id.address) : nullptr;
  }

  /// The snapshot is of one instant, so it speaks only for the sleep that it fell in.
  void carry_on(Chain& chain, const Holding& holding) const {
    if (!run_.snapshot || !holding.sleep || chain.links.back().cause == Cause::idle) return;
    const Link& last = chain.links.back();
    const auto entry = std::ranges::find_if(run_.snapshot->entries, [&](const Snapshot::Entry& each) {
      return each.link.task.is(last.task) && each.switches == holding.sleep &&
             (each.link.waits_for || holding.is_unseen);
    });
    if (entry == run_.snapshot->entries.end()) return;

    Chain rest = run_.snapshot->chain_from(entry - run_.snapshot->entries.begin(), max_links_from_snapshot);
    rest.links.front().evidence = last.evidence;
    if (!last.user_stack.empty()) rest.links.front().user_stack = last.user_stack;
    chain.links.pop_back();
    // A cycle leads back to links that the samples have found already.
    for (Link& link : rest.links) {
      const auto is_it = [&](const Link& earlier) { return earlier.task.is(link.task); };
      if (rest.is_cycle() && std::ranges::any_of(chain.links, is_it)) break;
      chain.links.push_back(std::move(link));
    }
    chain.cycle_length = rest.cycle_length;
    chain.omitted_links = rest.omitted_links;
  }

  /// Names the holder of a hold that went on at the snapshot. Suspects are named only if there are no more of
  /// them than the lock has holders.
  void add_from_snapshot(std::uint64_t ns) {
    blame_.unknown_ns += ns;
    const Snapshot::Entry* waiter = waiter_in_snapshot();
    if (!waiter) return;
    blame_.suspects = waiter->link.suspects;
    if (waiter->link.has_no_holder()) blame_.without_holder_ns[waiter->link.cause] += ns;
    if (blame_.suspects && !blame_.suspects->fit_the_count()) return;

    for (const std::size_t holder : waiter->next) {
      Chain chain = run_.snapshot->chain_from(holder, max_links_from_snapshot);
      chain.links.front().evidence = waiter->evidence;
      chain.wait_ns = ns / (blame_.suspects ? blame_.suspects->holders.value_or(1) : waiter->next.size());
      blame_.unknown_ns -= chain.wait_ns;
      add(std::move(chain), false);
    }
  }

  LockBlame& blame_;
  KernelFacts& kernel_;
  const Run& run_;
  const std::string journal_;
  std::map<std::string, Holder> distinct_;
};

}  // namespace

void add_holders(LockBlame& blame, const std::map<HoldingChain, Share>& shares, KernelFacts& kernel,
                 const Run& run, const std::string& journal) {
  Holders holders(blame, kernel, run, journal);
  for (const auto& [holder, share] : shares) holders.add(holder, share);
  holders.finish();
}

}  // namespace lockfilter::stalls
