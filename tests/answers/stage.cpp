#include "tests/answers/stage.hpp"

#include <sys/wait.h>

namespace lockfilter::test {
namespace {

/// The letter and the number in a task's name. The letter is 0 for one that is not of a staged stall.
std::pair<char, std::size_t> role_of(const Json& task) {
  const std::string name = task.at("comm");
  const auto number = name.empty() ? std::nullopt : parse_unsigned(std::string_view(name).substr(1));
  return number ? std::pair(name[0], *number) : std::pair('\0', std::size_t{0});
}

/// Holds one command's findings against the truth.
class Verdict {
 public:
  Verdict(std::string command, const std::vector<Plot>& plots, Tally& tally)
      : command_(std::move(command)), plots_(plots), tally_(tally) {}

  /// From why, blame or an incident.
  void add(const Json& findings) {
    for (const Json& chain : findings.at("chains")) add_chain(chain);
    for (const Json& lock : findings.value("locks", Json::array())) {
      for (const Json& victim : lock.at("victims")) {
        reported_.insert(victim.at("tid").get<pid_t>());
        for (const Json& holder : lock.at("holders")) {
          // A lock's holders are those of all its waits, and may have been its victims at other times.
          if (role_of(victim).first == 'W' && !(may_be_past() && role_of(holder).first == 'F'))
            check(victim, holder, lock);
        }
      }
    }
  }

  bool has_reported(pid_t waiter) const { return reported_.contains(waiter); }

  void finish(const std::vector<std::map<pid_t, pid_t>>& waiters) {
    for (std::size_t stall = 0; stall < plots_.size(); ++stall) {
      ++tally_.stalls;
      for (const auto& [tid, pid] : waiters[stall]) {
        ++tally_.waiters;
        tally_.unreported += has_reported(tid) ? 0 : 1;
        EXPECT_TRUE(has_reported(tid)) << about(stall) << " misses the waiter " << tid;
      }
      const auto& [weight, end] = main_ends_[stall];
      tally_.right_answers += end == plots_[stall].answer() ? 1 : 0;
      EXPECT_EQ(end, plots_[stall].answer()) << about(stall);
    }
  }

 private:
  /// Only watch has seen the stalls being set up.
  bool may_be_past() const { return command_ == "watch"; }

  std::string about(std::size_t stall) const {
    return formatted("{} on {} ({})", command_, stall, testing::PrintToString(plots_.at(stall)));
  }

  void check(const Json& waiter, const Json& holder, const Json& context) {
    const auto [role, stall] = role_of(waiter);
    const bool is_users_lock = context.value("kind", "") == "futex" || context.value("kind", "") == "flock";
    if (role == 0 || !is_users_lock || holder.at("evidence") == "stack") return;
    const std::string twist = plots_.at(stall).twist;
    const std::map<char, char> holders{{'W', holder.at("tid").is_null() ? 'P' : 'H'},
                                       {'X', 'O'},
                                       {'R', 'H'},
                                       {'H', twist == "relay" ? 'F' : 'R'}};
    const bool is_guilty = holders.contains(role) && role_of(holder) == std::pair(holders.at(role), stall) &&
                           twist != "exited" && twist != "forked";
    ++tally_.certain_names;
    tally_.innocents += is_guilty ? 0 : 1;
    EXPECT_TRUE(is_guilty) << about(stall) << ": " << waiter << " waits for " << holder;
  }

  void add_chain(const Json& chain) {
    const Json& links = chain.at("links");
    for (const Json& waiter : chain.value("waiters", Json::array()))
      reported_.insert(waiter.at("tid").get<pid_t>());
    for (std::size_t i = 1; i < links.size(); ++i)
      check(links[i - 1], links[i], links[i - 1].at("waits_for"));
    const auto [role, stall] = role_of(links.front());
    if (role == 0) return;
    const bool is_false = chain.at("cycle") == true && plots_.at(stall).twist != "deadlock";
    tally_.false_deadlocks += is_false ? 1 : 0;
    EXPECT_FALSE(is_false) << about(stall) << ": " << chain;

    const std::string cause = chain.at("cause");
    const std::string end = chain.at("cycle") == true ? "cycle"
                            : links.size() > 1        ? std::string{role_of(links.back()).first}
                            : cause == "lock"         ? ""
                                                      : cause;
    if (role == 'W')
      main_ends_[stall] = std::max(main_ends_[stall], {chain.at("wait_ns").get<std::uint64_t>(), end});
  }

  std::string command_;
  const std::vector<Plot>& plots_;
  Tally& tally_;
  std::set<pid_t> reported_;
  std::map<std::size_t, std::pair<std::uint64_t, std::string>> main_ends_;
};

}  // namespace

std::string Plot::answer() const {
  if (twist == "exited") return "owner-exited";
  if (twist == "forked") return twist;
  if (twist == "deadlock") return "cycle";
  if (kind == "read" || kind == "preferring") return "";
  if (twist == "chain") return "R";
  const bool is_of_file = kind == "flock" || kind == "ofd" || kind == "posix" || kind == "lease";
  return is_of_file && (twist == "thread" || twist == "threaded") ? "P" : "H";
}

Staged::Staged(const Plot& given, std::size_t number, const std::string& folder) : plot(given) {
  // So that a holder whose parent has exited is still among our descendants.
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  process_.emplace([&] {
    ::setpgid(0, 0);
    return ::execl(LOCKFILTER_BINARY_DIR "/tests/answers/staged", "staged", std::to_string(number).c_str(),
                   plot.kind.c_str(), plot.twist.c_str(), std::to_string(plot.waiters).c_str(),
                   std::to_string(plot.bystanders).c_str(), folder.c_str(), nullptr);
  });
}

void Staged::end() {
  if (!process_) return;
  const pid_t group = process_->pid();
  ::kill(-group, SIGKILL);
  process_.reset();
  while (::waitpid(-group, nullptr, 0) > 0) continue;
}

std::map<pid_t, pid_t> Staged::waiters() const {
  std::map<pid_t, pid_t> all;
  const auto all_wait = [&] {
    std::istringstream lines(process_->out());
    for (pid_t pid = 0, tid = 0; lines >> pid >> tid;) all[tid] = pid;
    return std::ssize(all) == plot.waiters && std::ranges::all_of(all, [](const auto& waiter) {
             const std::string folder = formatted("/proc/{}", waiter.first);
             return status_value(folder, "State").value_or("").starts_with('S');
           });
  };
  if (!eventually(all_wait))
    throw std::runtime_error(testing::PrintToString(plot) + " does not stall: " + process_->err());
  return all;
}

void examine(const std::vector<Plot>& plots, Tallies& tallies) {
  const Scratch scratch;
  const std::string folder = scratch.path("incidents"), self = std::to_string(::getpid());
  Watch watch(folder, {"-p", self});
  std::list<Staged> stalls;
  for (const Plot& plot : plots) stalls.emplace_back(plot, stalls.size(), scratch.path());
  std::vector<std::map<pid_t, pid_t>> waiters;
  std::map<pid_t, pid_t> all;
  std::set<std::string> processes;
  for (const Staged& stall : stalls) {
    for (const auto& [tid, pid] : waiters.emplace_back(stall.waiters()))
      processes.insert(std::to_string(all[tid] = pid));
  }

  Verdict of_why("why", plots, tallies["why"]), of_blame("blame", plots, tallies["blame"]),
      of_watch("watch", plots, tallies["watch"]);
  of_why.add({{"chains", Why({"-p", join(processes, ",")}).chains}});
  of_why.finish(waiters);
  of_blame.add(Blame({"-p", join(processes, ","), "--duration", "500ms"}).json);
  of_blame.finish(waiters);

  const auto has_saved_all = [&] {
    ::usleep(100'000);
    std::set<pid_t> saved;
    for (const Json& incident : incidents_in(folder)) {
      for (const Json& lock : incident.at("locks")) {
        for (const Json& victim : lock.at("victims")) saved.insert(victim.at("tid").get<pid_t>());
      }
    }
    return std::ranges::all_of(all, [&](const auto& waiter) { return saved.contains(waiter.first); });
  };
  eventually(has_saved_all, std::chrono::seconds{30});
  const Outcome outcome = watch.stop();
  EXPECT_EQ(outcome.status, 0) << outcome;
  for (const Json& incident : incidents_in(folder)) of_watch.add(incident);
  of_watch.finish(waiters);
}

}  // namespace lockfilter::test
