#include "stalls/output/stuck_text.hpp"

#include <algorithm>

#include "base/vectors.hpp"
#include "profile/report/formats.hpp"
#include "stalls/output/chain_text.hpp"

namespace lockfilter::stalls {
namespace {

using report::format_time;
using Entries = std::vector<std::size_t>;

constexpr std::size_t max_roots = 5, max_rows = 24, max_siblings = 4;
/// Of a long chain, this many links are shown at the root's end, and this many at the victim's.
constexpr std::size_t links_at_root = 3, links_at_victim = 2;

class TreeText {
 public:
  explicit TreeText(const Stuck& root) : snapshot_(*root.snapshot), root_(root) {
    Entries order = root.tops;
    for (std::size_t i = 0; i < order.size(); ++i)
      std::ranges::copy(waiters_of(order[i]), std::back_inserter(order));
    for (auto entry = order.rbegin(); entry != order.rend(); ++entry) {
      Subtree& own = subtrees_[*entry];
      for (const std::size_t waiter : waiters_of(*entry)) {
        own.tasks += subtrees_[waiter].tasks;
        own.height = std::max(own.height, subtrees_[waiter].height + 1);
      }
    }
    add_siblings(root.tops, 0);
  }

  std::string text;

 private:
  struct Subtree {
    std::size_t tasks = 1, height = 1;
  };

  const Link& link(std::size_t entry) const { return snapshot_.entries[entry].link; }

  std::span<const std::size_t> waiters_of(std::size_t entry) const {
    const auto found = root_.waiters.find(entry);
    return found != root_.waiters.end() ? found->second : std::span<const std::size_t>{};
  }

  std::size_t tasks_in(const Entries& entries) const {
    std::size_t count = 0;
    for (const std::size_t entry : entries) count += subtrees_.at(entry).tasks;
    return count;
  }

  void add_line(std::size_t indent, const std::string& line) {
    text += formatted("{}{}\n", std::string(indent, ' '), line);
  }

  /// The largest first. Tasks that nobody waits for share a row if they are alike.
  std::vector<Entries> rows_of(const Entries& siblings) const {
    std::map<std::string, Entries> alike;
    for (const std::size_t entry : siblings) {
      const Link& each = link(entry);
      alike[waiters_of(entry).empty() ? formatted("{}{}{}{}{}", without_cpu(each.task.process_comm), '\0',
                                                  each.task.cgroup, '\0', each.operation.name)
                                      : std::to_string(entry)]
          .push_back(entry);
    }
    std::vector<Entries> rows = transformed(alike, [](const auto& entry) { return entry.second; });
    std::ranges::stable_sort(rows, std::greater{}, [this](const Entries& row) { return tasks_in(row); });
    return rows;
  }

  void add_row(const Entries& row, std::size_t depth) {
    std::vector<const Task*> tasks;
    for (const std::size_t entry : row) tasks.push_back(&link(entry).task);
    const Link& longest =
        link(std::ranges::max(row, {}, [this](std::size_t entry) { return link(entry).off_cpu_ns; }));
    std::vector<std::string> words{report::rows_of(tasks).front(), printable(longest.operation.text())};
    if (longest.off_cpu_ns) {
      const std::string_view state = longest.is_stopped                 ? "stopped"
                                     : longest.state == State::running  ? "spinning"
                                     : longest.state == State::sleeping ? "asleep"
                                                                        : name_of(longest.state);
      words.push_back(formatted("{}{}{}", state, row.size() > 1 ? " for up to " : " for ",
                                format_time(*longest.off_cpu_ns)));
    }
    std::erase(words, "");
    add_line(2 + 4 * depth, join(words, "  "));
    ++rows_;
    if (depth > 0) return;

    // The others wait for the row above them, which is all that there is to say.
    const report::Part part = part_of(longest, 1);
    const report::Branch cause = report::by_cause({&part}, {0, text_columns}).front();
    add_line(4, cause.text);
    if (!cause.user_frames.empty()) add_line(6, "from " + cause.user_frames);
    if (longest.main_user()) {
      constexpr std::size_t most = 3;
      const std::vector<report::Branch> uses = branches_by_user(longest, 100);
      for (const report::Branch& use : std::span(uses).first(std::min(longest.users.size(), most)))
        add_line(6, formatted("{}% {}", use.weight, use.text));
    }
    if (root_.chain.is_cycle()) {
      const Task& holder = link(snapshot_.entries[row.front()].next.front()).task;
      add_line(4, formatted("waits for {}[{}]{}, below", printable(holder.comm), holder.pid,
                            holder.tid != holder.pid ? formatted(" thread {}", holder.tid) : ""));
    } else if (longest.waits_for &&
               (longest.waits_for->kind == "folio" || longest.waits_for->kind == "buffer")) {
      add_line(4, "waits for " + longest.waits_for->text);
    } else if (longest.suspects) {
      add_line(4, text_of(*longest.suspects));
    }
  }

  void add_siblings(const Entries& siblings, std::size_t depth) {
    std::size_t shown = 0, left_out = 0;
    for (const Entries& row : rows_of(siblings)) {
      if (shown++ >= max_siblings || rows_ >= max_rows) {
        left_out += tasks_in(row);
        continue;
      }
      add_row(row, depth);
      add_waiters_of(row.front(), depth);
    }
    if (left_out > 0) add_line(2 + 4 * depth, formatted("and {}", plural(left_out, "more task")));
  }

  void add_waiters_of(std::size_t holder, std::size_t depth) {
    if (depth + 1 == links_at_root && subtrees_[holder].height > links_at_victim + 2)
      return skip_middle(holder, depth);
    std::map<std::string, Entries> by_role;
    for (const std::size_t waiter : waiters_of(holder)) {
      const Link& each = link(waiter);
      const std::string role = each.waits_for.value_or(WaitsFor{}).role;
      by_role[each.suspects ? formatted("probably {}  ({})", role, text_of(*each.suspects)) : role].push_back(
          waiter);
    }
    std::size_t shown = 0, left_out = 0;
    for (const auto& [role, waiters] : by_role) {
      if (shown++ >= max_siblings) {
        left_out += tasks_in(waiters);
        continue;
      }
      add_line(4 + 4 * depth, role);
      add_siblings(waiters, depth + 1);
    }
    if (left_out > 0) add_line(4 + 4 * depth, formatted("and holds up {}", plural(left_out, "more task")));
  }

  void skip_middle(std::size_t holder, std::size_t depth) {
    std::size_t entry = holder, links = 0;
    for (; subtrees_[entry].height > links_at_victim; ++links)
      entry = std::ranges::max(waiters_of(entry), {},
                               [this](std::size_t each) { return subtrees_[each].height; });
    add_line(4 + 4 * depth, formatted("... {}, with {} ...", plural(links - 1, "more link"),
                                      plural(subtrees_[holder].tasks - subtrees_[entry].tasks - 1, "task")));
    add_siblings({entry}, depth + 1);
  }

  const Snapshot& snapshot_;
  const Stuck& root_;
  std::map<std::size_t, Subtree> subtrees_;
  std::size_t rows_ = 0;
};

}  // namespace

std::string tree_text(const Stuck& stuck) {
  std::string text = TreeText(stuck).text;
  if (stuck.chain.victims <= stuck.victims.size() || stuck.longest_waiters.size() < 2) return text;
  // Of a saved report's other victims, it is not known where in the tree they belong.
  const auto tasks =
      transformed(stuck.longest_waiters, [](const Stuck::Waiter& waiter) { return &waiter.task; });
  std::vector<std::string> rows;
  for (std::string& row : report::rows_of(tasks)) add_once(rows, std::move(row));
  return formatted("{}  victims: {}\n", text, first_few(rows, ", "));
}

std::string text_of(std::span<const Stuck* const> all) {
  std::vector<std::string> blocks;
  std::size_t other_victims = 0;
  for (const Stuck* stuck : all) {
    const std::size_t victims = stuck->chain.victims;
    if (blocks.size() == max_roots) {
      other_victims += victims;
      continue;
    }
    const std::uint64_t longest_ns =
        stuck->longest_waiters.empty() ? 0 : stuck->longest_waiters.front().off_cpu_ns.value_or(0);
    const std::string length =
        longest_ns > 0 ? formatted("{}{}", victims > 1 ? ", for up to " : ", for ", format_time(longest_ns))
                       : "";
    if (stuck->chain.may_be_idle) {
      const Link& victim = stuck->chain.links.front();
      blocks.push_back(formatted("{} {} for {}{}, and may be idle\n{}", plural(victims, "task"),
                                 victims > 1 ? "wait" : "waits", victim.awaited_text(), length,
                                 tree_text(*stuck)));
      continue;
    }
    blocks.push_back(formatted("{}{} stuck{}\n{}{}", plural(victims, "task"), victims > 1 ? " are" : " is",
                               length, tree_text(*stuck), cause_and_remedy(stuck->chain)));
  }
  if (other_victims > 0) {
    blocks.push_back(formatted("and {} behind {} (--format json shows all)\n",
                               plural(other_victims, "more task"),
                               plural(all.size() - max_roots, "other root")));
  }
  return join(blocks, "\n");
}

}  // namespace lockfilter::stalls
