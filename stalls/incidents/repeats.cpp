#include "stalls/incidents/repeats.hpp"

#include <algorithm>

#include "stalls/model/root.hpp"

namespace lockfilter::stalls {
namespace {

constexpr std::uint64_t longest_pause_ns = 10 * second_ns;

bool may_be_standby(const Chain& chain) {
  const std::vector<Link>& links = chain.links;
  const Link& last = links.back();
  const bool is_holder_stalled =
      chain.is_cycle() ||
      (links.size() > 1 &&
       (last.is_stopped ||
        (links[1].waits_for && links[1].cause != Cause::child && links[1].cause != Cause::pipe &&
         links[1].cause != Cause::peer && links[1].cause != Cause::no_cpu &&
         links[1].off_cpu_ns.value_or(stuck_after_ns) >= stuck_after_ns)));
  // So is a program whose pager waits for a key.
  const bool awaits_person = std::ranges::count(last.functions(), "n_tty_read") > 0;
  const std::string kind = links.front().waits_for.value_or(WaitsFor{}).kind;
  return (kind == "flock" && !is_holder_stalled) || (kind == "peer" && awaits_person);
}

bool is_repeat(const Chain& chain, const Chain& earlier) {
  const Link &victim = chain.links.front(), &earlier_victim = earlier.links.front();
  if (!chain.holder() != !earlier.holder() || chain.has_guess() != earlier.has_guess()) return false;
  if (chain.holder() && has_same_root(chain, earlier)) return true;
  // A command that is run again and again is another process each time.
  const bool is_for_the_same =
      victim.awaited_lock() && earlier_victim.awaited_lock()
          ? victim.awaited_lock()->identity() == earlier_victim.awaited_lock()->identity()
          : victim.awaited_text() == earlier_victim.awaited_text();
  return is_for_the_same && root_key(chain) == root_key(earlier) &&
         chain.links.back().task.cgroup == earlier.links.back().task.cgroup;
}

template <class TaskOrUser>
std::string place_of(const TaskOrUser& task) {
  return task.container.empty() ? task.cgroup : task.container;
}

std::string root_place_of(const Chain& chain) {
  const User* user = chain.links.back().main_user();
  if (user && user->percent >= 50) return place_of(*user);
  return chain.holder() ? place_of(chain.links.back().task) : "";
}

}  // namespace

std::uint64_t Repeats::begin(const Stall& stall) {
  const std::pair<Report, Chain> own = incident_of({&stall});
  const bool is_storm = stall.storm_until != 0;
  auto found = std::ranges::find_if(series_, [&](const auto& entry) {
    const Series& series = entry.second;
    return !series.has_open_stall && stall.began <= series.ended.ended + longest_pause_ns &&
           series.is_storm == is_storm && series.lock_class == own.first.incident.lock_class &&
           is_repeat(own.second, series.chain);
  });
  if (found == series_.end()) found = series_.try_emplace(++numbers_).first;
  Series& series = found->second;
  series.chain = own.second;
  series.lock_class = own.first.incident.lock_class;
  series.is_storm = is_storm;
  series.has_open_stall = true;
  // A waiter that has to ask again has two waits, of which the second can be explained late.
  const bool goes_on = series.stalls > 0 && stall.began <= series.ended.ended + gap_within_stall(over_ns_);
  series.earlier_part_ns = goes_on ? series.earlier_part_ns : 0;
  series.stalls += goes_on ? 0 : 1;
  series.news.new_stalls += goes_on ? 0 : 1;
  return found->first;
}

IncidentVersion Repeats::version_with(std::uint64_t number, const Stall& stall, std::uint64_t now) {
  Series& series = series_.at(number);
  series.is_storm |= stall.storm_until != 0;
  return version_of(number, series, &stall, now);
}

void Repeats::end(std::uint64_t number, Stall stall) {
  Series& series = series_.at(number);
  const std::uint64_t length = stall.ended - stall.began;
  series.is_storm |= stall.storm_until != 0;
  series.has_open_stall = false;
  series.has_untold_end = true;
  series.stalled_ns += length;
  if (series.earlier_part_ns == 0) series.news.ended_lengths.push_back(length);
  series.earlier_part_ns += length;
  series.longest_ns = std::max(series.longest_ns, series.earlier_part_ns);
  // A version that calls it a hang is not left standing.
  if (length >= second_ns) series.next_version = 0;
  series.ended.add(std::move(stall));
}

IncidentVersion Repeats::version_of(std::uint64_t number, Series& series, const Stall* open,
                                    std::uint64_t now) {
  std::vector<const Stall*> stalls{&series.ended};
  if (open) stalls.push_back(open);
  IncidentVersion version = std::exchange(series.news, {});
  std::tie(version.report, series.chain) = incident_of(stalls);
  const std::uint64_t open_ns = open ? open->ended - open->began : 0;
  Incident& incident = version.report.incident;
  incident.is_ongoing = open != nullptr;
  incident.is_storm = series.is_storm;
  incident.repeats = series.stalls;
  incident.stalled_ns = series.stalled_ns + open_ns;
  incident.longest_ns = std::max(series.longest_ns, series.earlier_part_ns + open_ns);

  const auto is_stuck = [](const ExplainedWait& wait) { return !wait.is_over && wait.length() >= second_ns; };
  version.number = number;
  version.is_hang = open && (series.is_storm ? std::ranges::any_of(open->waits, is_stuck)
                                             : incident.victims > 1 || !may_be_standby(series.chain));
  version.began = std::min(series.ended.began, open ? open->began : UINT64_MAX);
  version.root_place = root_place_of(series.chain);
  for (const Stall* stall : stalls) {
    for (const ExplainedWait& wait : stall->waits) version.waited_ns[place_of(wait.victim)] += wait.length();
  }
  for (auto& [place, waited_ns] : version.waited_ns) {
    std::uint64_t& told_ns = series.told_ns[place];
    waited_ns -= std::min(waited_ns, told_ns);
    told_ns += waited_ns;
  }
  series.lock_class = incident.lock_class;
  series.next_version = now + second_ns;
  series.has_untold_end = false;
  return version;
}

std::vector<IncidentVersion> Repeats::take_due(std::uint64_t now, bool is_last_call) {
  constexpr std::size_t max_remembered = 200;
  std::vector<IncidentVersion> due;
  for (auto entry = series_.begin(); entry != series_.end();) {
    auto& [number, series] = *entry;
    const bool is_crowded = series_.size() > max_remembered;
    if (!series.has_open_stall && series.has_untold_end &&
        (is_last_call || is_crowded || now >= series.next_version))
      due.push_back(version_of(number, series, nullptr, now));
    // A repeat is known only some time after it has begun.
    const bool has_expired = now >= series.ended.ended + longest_pause_ns + 4 * std::max(second_ns, over_ns_);
    const bool is_done = !series.has_open_stall && !series.has_untold_end && (has_expired || is_crowded);
    entry = is_done ? series_.erase(entry) : std::next(entry);
  }
  return due;
}

}  // namespace lockfilter::stalls
