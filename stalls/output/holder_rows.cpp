#include "stalls/output/holder_rows.hpp"

#include <algorithm>
#include <deque>
#include <set>
#include <utility>

#include "stalls/output/chain_text.hpp"

namespace lockfilter::stalls {
namespace {

constexpr std::size_t max_links = 5;
constexpr std::string_view handoff = "handoff: the next holder had yet to run";

/// The parts of a lock's tree, each leading on to the holder that it waited for.
class HolderParts {
 public:
  void add(const Holder& holder) {
    std::uint64_t left = holder.blamed_ns - holder.handoff_ns;
    for (const Chain& chain : holder.chains) {
      add(chain);
      left -= chain.wait_ns;
    }
    if (left > 0) firsts_.push_back(&add(holder, left, 0));
    if (holder.handoff_ns == 0) return;
    report::Part& part = add(holder, holder.handoff_ns, 0);
    part.next = &add_row(std::string(handoff), holder.handoff_ns);
    firsts_.push_back(&part);
  }

  report::Parts finish(const report::Keys& rows_by) {
    for (const auto& [depth, links] : by_depth_) {
      std::vector<const Task*> tasks;
      for (const auto& [link, part] : links) tasks.push_back(&link->task);
      const std::vector<std::string> who = rows_of(tasks, rows_by);
      std::map<std::string, std::set<std::string>> waiting_operations;
      for (std::size_t i = 0; i < who.size(); ++i) {
        const auto& [link, part] = links[i];
        part->who.insert(0, who[i]);
        if (part->next && !part->operation.empty())
          waiting_operations[part->who + part->cause].insert(part->operation);
      }
      // A holder's operations share one row, or the rest of the chain would be repeated under each.
      for (const auto& [link, part] : links) {
        const auto operations = waiting_operations.find(part->who + part->cause);
        if (operations != waiting_operations.end()) part->operation = join(operations->second, ", ");
      }
    }
    return firsts_;
  }

 private:
  report::Part& add_row(std::string text, std::uint64_t weight) {
    return parts_.emplace_back(report::Part{.who = std::move(text), .weight = weight});
  }

  report::Part& add(const Link& link, std::uint64_t weight, std::size_t depth, bool follows_guess = false) {
    report::Part& part = parts_.emplace_back(part_of(link, weight));
    part.who = link.evidence == LF_BY_STACK ? "  (a suspect)" : follows_guess ? "  (probably)" : "";
    by_depth_[depth].emplace_back(&link, &part);
    return part;
  }

  void add(const Chain& chain) {
    const std::size_t count = chain.links.size(), skipped = count > max_links ? count - (max_links - 1) : 0;
    const report::Part** place = &firsts_.emplace_back();
    const auto append = [&place](report::Part& part) { *std::exchange(place, &part.next) = &part; };
    for (std::size_t i = 0; i < count; ++i) {
      if (skipped > 0 && i == max_links / 2) {
        const bool has_suspect =
            std::ranges::count(std::span(chain.links).subspan(i, skipped), LF_BY_STACK, &Link::evidence) > 0;
        append(add_row(formatted("... {} more links{} ...", skipped + chain.omitted_links,
                                 has_suspect ? ", with a suspect" : ""),
                       chain.wait_ns));
        i += skipped;
      }
      const bool follows_guess =
          std::ranges::count(std::span(chain.links).first(i), LF_BY_STACK, &Link::evidence) > 0;
      append(add(chain.links[i], chain.wait_ns, i, follows_guess));
    }
    if (chain.is_cycle()) {
      const bool is_guess = chain.has_guess() || chain.links.front().evidence == LF_BY_STACK;
      append(add_row(formatted("{}a deadlock: that leads back to a task above", is_guess ? "probably " : ""),
                     chain.wait_ns));
    }
  }

  std::deque<report::Part> parts_;
  report::Parts firsts_;
  std::map<std::size_t, std::vector<std::pair<const Link*, report::Part*>>> by_depth_;
};

}  // namespace

std::vector<report::Branch> branches_of(const std::vector<Holder>& holders, const report::Keys& rows_by,
                                        std::uint64_t wait_ns) {
  HolderParts parts;
  for (const Holder& holder : holders) parts.add(holder);
  return by_task(parts.finish(rows_by), {least_path * wait_ns, text_columns});
}

std::vector<report::Branch> branches_of(const LockBlame& lock, const report::Keys& rows_by) {
  // These holders are mostly of one process, so it is their threads' names that tell them apart.
  const bool by_thread =
      rows_by.empty() && (lock.lock.id.kind == LockKind::futex || lock.lock.id.kind == LockKind::runtime);
  std::vector<report::Branch> branches =
      branches_of(lock.holders, by_thread ? report::Keys{report::Key::comm} : rows_by, lock.wait_ns);
  if (lock.handoff_ns > 0) branches.push_back({std::string(handoff), lock.handoff_ns});
  return branches;
}

std::string branches_text(const std::vector<report::Branch>& branches, report::Selection selection) {
  std::string text;
  for (const report::Line& line : lines_of(branches, selection).lines) {
    const std::string indent(2 + 2 * line.depth, ' ');
    text += formatted("{}{:3}%  {}\n", indent, line.share, line.text);
    if (!line.user_frames.empty()) text += formatted("{}        from {}\n", indent, line.user_frames);
  }
  return text;
}

std::string tree_of(const std::vector<report::Branch>& branches, std::uint64_t wait_ns) {
  constexpr std::size_t rows = 16;
  return branches_text(branches, {rows, static_cast<std::uint64_t>(least_line * wait_ns)});
}

}  // namespace lockfilter::stalls
