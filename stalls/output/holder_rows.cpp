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
      for (const report::Branch& part : parts_of(chain.links.back(), chain.wait_ns)) add(chain, part);
      left -= chain.wait_ns;
    }
    for (const report::Branch& branch : parts_of(holder, left)) {
      report::Part& part = add(holder, branch.weight, 0);
      if (!branch.text.empty()) part.next = &add_row(branch.text, branch.weight);
      firsts_.push_back(&part);
    }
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
      std::map<std::string, std::uint32_t> readers;
      std::vector<std::string> namespaces;
      for (std::size_t i = 0; i < who.size(); ++i) {
        const Link& link = *links[i].first;
        readers[who[i]] = std::max(readers[who[i]], link.last_of_readers);
        if (link.operation.detail.starts_with("net:["))
          add_once(namespaces, printable(link.operation.detail));
      }
      for (std::size_t i = 0; i < who.size(); ++i) {
        const auto& [link, part] = links[i];
        part->who.insert(0, who[i]);
        if (link->last_of_readers > 0) part->who += formatted("  (the last of {} readers)", readers[who[i]]);
        // A worker may tear down one after another.
        if (!namespaces.empty() && link->operation.name == "cleanup_net")
          part->operation = "cleanup_net " + first_few(namespaces, ", ");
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
  /// The time of a link that ends a chain. A part with a text gets that as one more row.
  static std::vector<report::Branch> parts_of(const Link& last, std::uint64_t weight) {
    if (weight == 0) return {};
    return last.main_user() ? branches_by_user(last, weight) : std::vector<report::Branch>{{"", weight}};
  }

  report::Part& add_row(std::string text, std::uint64_t weight) {
    return parts_.emplace_back(report::Part{.who = std::move(text), .weight = weight});
  }

  report::Part& add(const Link& link, std::uint64_t weight, std::size_t depth, bool follows_guess = false) {
    report::Part& part = parts_.emplace_back(part_of(link, weight));
    part.who = link.evidence == LF_BY_STACK ? "  (a suspect)" : follows_guess ? "  (probably)" : "";
    by_depth_[depth].emplace_back(&link, &part);
    return part;
  }

  void add(const Chain& chain, const report::Branch& part_of_it) {
    const std::size_t count = chain.links.size(), skipped = count > max_links ? count - (max_links - 1) : 0;
    const report::Part** place = &firsts_.emplace_back();
    const auto append = [&place](report::Part& part) { *std::exchange(place, &part.next) = &part; };
    for (std::size_t i = 0; i < count; ++i) {
      if (skipped > 0 && i == max_links / 2) {
        const bool has_suspect =
            std::ranges::count(std::span(chain.links).subspan(i, skipped), LF_BY_STACK, &Link::evidence) > 0;
        append(add_row(formatted("... {} more links{} ...", skipped + chain.omitted_links,
                                 has_suspect ? ", with a suspect" : ""),
                       part_of_it.weight));
        i += skipped;
      }
      const bool follows_guess =
          std::ranges::count(std::span(chain.links).first(i), LF_BY_STACK, &Link::evidence) > 0;
      append(add(chain.links[i], part_of_it.weight, i, follows_guess));
    }
    if (!part_of_it.text.empty()) append(add_row(part_of_it.text, part_of_it.weight));
    if (chain.is_cycle()) {
      const bool is_guess = chain.has_guess() || chain.links.front().evidence == LF_BY_STACK;
      append(add_row(formatted("{}a deadlock: that leads back to a task above", is_guess ? "probably " : ""),
                     part_of_it.weight));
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
