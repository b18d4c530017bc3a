#include "stalls/output/sleep_text.hpp"

#include "profile/report/formats.hpp"
#include "stalls/model/trees.hpp"
#include "stalls/output/chain_text.hpp"
#include "stalls/output/holder_rows.hpp"

namespace lockfilter::stalls {
namespace {

using report::format_time;
using report::Key;

/// "request[171] thread 175", or "worker[171] (8 threads)"
std::string who_slept(const std::vector<const Sleep*>& sleeps) {
  const auto tasks = transformed(sleeps, [](const Sleep* sleep) { return &sleep->task; });
  const bool is_one_of_several =
      tasks.front()->tid != tasks.front()->pid &&
      std::ranges::all_of(tasks, [&](const Task* task) { return task->is(*tasks.front()); });
  return report::rows_of(tasks, {is_one_of_several ? Key::tid : Key::comm}).front();
}

std::string without_waker(const Sleep& sleep) {
  switch (sleep.ending) {
    case Ending::timer: return "nobody: a timer or an interrupt ended it";
    case Ending::packet:
      return formatted("nobody here: a packet from {} ended it",
                       sleep.cause_object.empty() ? "the network" : printable(sleep.cause_object));
    case Ending::task: return "unknown";
    case Ending::unknown: break;
  }
  return sleep.cause == Cause::network ? "nobody here: its peer is on another machine"
                                       : "unknown: nobody was seen to end it";
}

}  // namespace

bool SleepText::Group::has_tree() const {
  const bool is_for_other_end =
      first().cause == Cause::peer || first().cause == Cause::pipe || first().cause == Cause::network;
  return (is_for_other_end && first().waits_for && first().is_idle == false) ||
         std::ranges::any_of(sleeps, [](const Sleep* sleep) {
           return sleep->is_idle ? !sleep->chains.empty() || sleep->main_user() : !sleep->wakers.empty();
         });
}

SleepText::SleepText(const Times& times, std::uint64_t duration_ns, const Circumstances& circumstances)
    : times_(times), duration_ns_(duration_ns), circumstances_(circumstances) {
  std::map<std::string, Group> groups;
  for (const Sleep& sleep : times.sleeps) {
    if (sleep.is_idle == true || sleep.task.comm.empty()) continue;
    Group& group = groups[formatted("{}{}{} {}{}{}", sleep.task.comm, '\0', sleep.is_idle.has_value(),
                                    sleep.waits_for ? sleep.waits_for->text : name_of(sleep.cause), '\0',
                                    sleep.cause_object)];
    group.sleeps.push_back(&sleep);
    group.ns += sleep.ns;
    group.longest_ns = std::max(group.longest_ns, sleep.longest_ns);
  }
  for (auto& [key, group] : groups) {
    // Every program waits for its peers and its disk a little, so this takes more than a lock does.
    if (!is_negligible(group.ns / 5, group.longest_ns, duration_ns)) groups_.push_back(std::move(group));
  }
  // Whatever keeps a child that is in the target tells more than its parent's wait.
  std::ranges::stable_sort(groups_, std::greater{}, [](const Group& group) {
    return std::tuple(group.first().is_idle.has_value(), group.first().cause != Cause::child, group.ns);
  });
}

std::string SleepText::tree_text(const Group& group) const {
  std::vector<Holder> wakers;
  std::map<std::string, std::uint64_t> unnamed;
  for (const Sleep* sleep : group.sleeps) {
    std::uint64_t left = sleep->ns;
    for (const Holder& waker : sleep->wakers) left -= std::min(left, wakers.emplace_back(waker).blamed_ns);
    if (left > 0 && !sleep->main_user()) unnamed[without_waker(*sleep)] += left;
    if (left == 0 || !sleep->main_user()) continue;
    for (const report::Branch& part : branches_by_user(*sleep, left)) unnamed[part.text] += part.weight;
  }
  const Sleep& first = group.first();
  if (!first.is_idle && first.waits_for && first.waits_for->kind == "condition") {
    const std::vector<std::string> who =
        report::rows_of(transformed(wakers, [](const Holder& each) { return &each.task; }), {Key::comm});
    std::map<std::string, std::uint64_t> weights;
    for (std::size_t i = 0; i < who.size(); ++i) weights[who[i]] += wakers[i].blamed_ns;
    return formatted("{}  waited {} for {}, and may be idle\n\n", who_slept(group.sleeps),
                     format_time(group.ns), heaviest(weights));
  }
  std::vector<report::Branch> branches = branches_of(
      wakers, circumstances_.rows_by.empty() ? report::Keys{Key::comm} : circumstances_.rows_by, group.ns);
  for (const auto& [text, ns] : unnamed) branches.push_back({text, ns});

  constexpr std::size_t columns_for_place = 48;
  const std::string place = has_named_function(first)
                                ? report::shortened(first.user_function, columns_for_place)
                                : printable(first.operation.name);
  return formatted("{}  waited {} {}{}{}\n{}\n", who_slept(group.sleeps), format_time(group.ns),
                   first.waits_for ? "for " + first.waits_for->text
                                   : "for " + part_of(static_cast<const Activity&>(first), 0).cause,
                   place.empty() ? "" : ", in " + place, first.is_idle ? "" : ", and may be idle",
                   tree_of(branches, group.ns));
}

/// Its thresholds go by one thread's time, or many threads would hide the one that is stalled.
std::string SleepText::others_text(const std::vector<const Sleep*>& sleeps, std::size_t rows) const {
  const auto least = static_cast<std::uint64_t>(least_line * duration_ns_);
  const auto tasks = transformed(sleeps, [](const Sleep* sleep) { return &sleep->task; });
  const std::vector<std::string> who = report::rows_of(
      tasks, circumstances_.rows_by.empty() ? report::Keys{Key::comm} : circumstances_.rows_by);
  std::uint64_t all = 0;
  std::vector<report::Part> parts;
  for (const Sleep* sleep : sleeps) {
    report::Part& part = parts.emplace_back(part_of(static_cast<const Activity&>(*sleep), sleep->ns));
    part.who = sleep->task.comm.empty() ? "(not sampled)" : who[parts.size() - 1];
    if (sleep->task.comm.empty()) part.cause = "";
    all += sleep->ns;
  }
  if (all < 5 * least || all == 0) return {};
  return formatted(
      "other sleeps  {}\n{}\n", format_time(all),
      branches_text(by_task(report::pointers_to(parts), {least_path * duration_ns_, text_columns}),
                    {rows, least}));
}

std::string SleepText::idle_text() const {
  std::map<std::string, std::vector<const Sleep*>> by_name;
  for (const Sleep& sleep : times_.sleeps) {
    if (sleep.is_idle == true) by_name[sleep.task.comm].push_back(&sleep);
  }
  if (by_name.empty() || times_.idle_ns < 5 * least_line * duration_ns_) return {};
  std::map<std::string, std::uint64_t> weights;
  for (const auto& [name, sleeps] : by_name) {
    const std::string& call = sleeps.front()->operation.name;
    std::uint64_t& weight =
        weights[formatted("{}{}{}", who_slept(sleeps), call.empty() ? "" : " in ", printable(call))];
    for (const Sleep* sleep : sleeps) weight += sleep->ns;
  }
  return formatted("idle  {}: {}\n\n", format_time(times_.idle_ns), heaviest(weights));
}

std::optional<Link> SleepText::wait_for_cpu() const {
  Link link{{.cause = Cause::no_cpu},
            {circumstances_.title.empty() ? "the target" : circumstances_.title},
            State::preempted};
  link.users = times_.cpu_users;
  const bool is_stall =
      times_.runnable_ns >= std::max(duration_ns_ / 2, 2 * times_.running_ns) && link.main_user();
  return is_stall ? std::optional(std::move(link)) : std::nullopt;
}

std::string SleepText::cpu_text() const {
  const std::optional<Link> link = wait_for_cpu();
  return link ? formatted("waited {} for a CPU\n{}\n", format_time(times_.runnable_ns),
                          tree_of(branches_by_user(*link, times_.runnable_ns), times_.runnable_ns))
              : "";
}

std::string SleepText::text(bool is_beside_locks) const {
  constexpr std::size_t max_trees = 3, rows = 12, rows_beside_locks = 5;
  std::string text;
  std::size_t trees = 0;
  std::vector<const Sleep*> others = report::pointers_to(times_.sleeps);
  std::set<const Sleep*> shown;
  for (const Group& group : groups_) {
    if (!group.has_tree() || trees++ >= (is_beside_locks ? 1 : max_trees)) continue;
    text += tree_text(group);
    shown.insert(group.sleeps.begin(), group.sleeps.end());
  }
  std::erase_if(others, [&](const Sleep* sleep) { return sleep->is_idle == true || shown.contains(sleep); });
  return text + cpu_text() + others_text(others, is_beside_locks ? rows_beside_locks : rows) + idle_text();
}

std::optional<Chain> SleepText::main_chain() const {
  const bool has_stall = !groups_.empty() && groups_.front().first().is_idle.has_value();
  if (const std::optional<Link> link = wait_for_cpu();
      link && (!has_stall || groups_.front().ns < times_.runnable_ns))
    return Chain{.links = {*link}, .wait_ns = times_.runnable_ns};
  if (!has_stall) return std::nullopt;
  const Group& group = groups_.front();
  std::vector<Chain> chains;
  for (const Sleep* sleep : group.sleeps)
    chains.insert(chains.end(), sleep->chains.begin(), sleep->chains.end());
  Chain chain = main_chain_of(chains, group.ns).value_or(Chain{{group.first()}});
  chain.wait_ns = group.ns;
  return chain;
}

std::string SleepText::next_command() const {
  if (circumstances_.is_saved || groups_.empty() || groups_.front().first().is_idle ||
      !groups_.front().has_tree() || circumstances_.runs_command)
    return {};
  return formatted("lockfilter blame -t {}", groups_.front().first().task.tid);
}

}  // namespace lockfilter::stalls
