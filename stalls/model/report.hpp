// The answer of blame, why and watch, with everything named. It is a plain value: the commands fill one, the
// JSON codec writes and reads it, and each printer takes it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "stalls/model/sleeps.hpp"
#include "stalls/model/snapshot.hpp"

namespace lockfilter::stalls {

/// One task that held a lock, in one state and with one stack.
struct Holder : Link {
  std::uint64_t blamed_ns = 0;
  /// For a holder that waited in turn, parts of that time, each with this holder as its first link.
  std::vector<Chain> chains;
  std::uint64_t handoff_ns = 0;  ///< The part for which the lock that it waited for was changing hands.

  /// A text that is equal for two holders which share a row.
  std::string row_key() const;
};

/// All the time of some holders, each part from a holder to its root.
std::vector<Chain> paths_of(const std::vector<Holder>& holders);

/// Waiting in one operation and one mode.
struct Request {
  std::string operation;  ///< Empty if it is not known.
  bool reads = false;
  std::uint64_t wait_ns = 0;
};

struct Victim {
  Task task;
  std::uint64_t wait_ns = 0;
  std::vector<Request> requests;  ///< The longest first. There is at least one.
};

/// The holders' time, handoff_ns and unknown_ns add up to wait_ns. Lists are sorted, largest first.
struct LockBlame {
  NamedLock lock;
  std::string slab_cache, waited_in;  ///< For a lock with no better name than its address. May be empty.
  /// Whether some of its holders are not known, and the hooks that --lock would attach might tell.
  bool needs_tracking = false;

  std::uint64_t waits = 0, unfinished_waits = 0, samples = 0;
  std::uint64_t wait_ns = 0, longest_ns = 0, handoff_ns = 0, unknown_ns = 0;
  std::vector<Holder> holders;
  /// The parts of unknown_ns for which no task held it, by Link::wait_without_holder()'s causes.
  std::map<Cause, std::uint64_t> without_holder_ns;
  std::shared_ptr<const Suspects> suspects;  ///< For a holder that had not let go by the end.
  std::vector<Victim> victims;
  /// All of its waiting that has a known holder or cause, from its likeliest victim on. Those that differ
  /// only in their stacks are one.
  std::vector<Chain> chains;

  /// Fills in `chains` from the rest.
  void derive_chains();
  /// The first link of a chain, which waits for this lock.
  Link link_of(const Victim& victim) const;
};

struct LongWaitBlame {
  std::uint64_t ended_ns = 0;  ///< From the start of the run.
  LockBlame blame;             ///< Of this one wait.
};

/// The sleeps of one thread in one place, other than for a lock. Those that no sample stands for have no
/// task.
struct Sleep : Link {
  std::uint64_t ns = 0, longest_ns = 0;
  std::optional<bool> is_idle;  ///< Nothing if that cannot be told.
  Ending ending = Ending::unknown;
  std::vector<Holder> wakers;  ///< They add up to at most `ns`.
  std::vector<Chain> chains;   ///< As a lock has them, but only for a stall.

  /// A text that is equal for two that share a row.
  std::string row_key() const;
  void derive_chains();
};

/// All the time of the target's tasks. A wait for a lock counts as that, whether the task spins, sleeps or
/// has yet to get a CPU.
struct Times {
  std::uint64_t running_ns = 0, runnable_ns = 0, lock_ns = 0, other_ns = 0;
  std::uint64_t idle_ns = 0;  ///< A part of other_ns.
  Users cpu_users;            ///< Who had the CPUs during runnable_ns.
  std::vector<Sleep> sleeps;  ///< They add up to other_ns, largest first.

  /// With no sleeps yet.
  static Times of(std::span<const lf_times> parts);
  std::uint64_t total_ns() const { return running_ns + runnable_ns + lock_ns + other_ns; }
};

struct Losses {
  std::uint64_t untimed_waits = 0;    ///< Left out altogether.
  std::uint64_t unsampled_waits = 0;  ///< Counted, with an unknown holder.
  std::uint64_t lost_wait_ns = 0;     ///< Timed, but not under any lock.
  std::uint64_t lost_samples = 0;
  std::uint64_t missed_hooks = 0;
  std::uint64_t unclocked_switches = 0;

  Losses& operator+=(const Losses& more);
  Losses operator-(const Losses& earlier) const;
  /// For two accounts that may have counted the same losses.
  void raise_to(const Losses& other);
};

/// For how long a task stayed in one state.
struct Stretch {
  std::uint64_t begin = 0, end = 0;
  std::string state;  ///< The name of a State, or "waiting", for a lock.
};

/// One task's row in a timeline.
struct Lane {
  Task task;
  std::vector<Stretch> stretches;

  /// Cuts them to that interval, and makes its start 0.
  void count_from(std::uint64_t began, std::uint64_t ended);
};

struct WakeUp {
  std::uint64_t time = 0;
  std::uint32_t from_tid = 0, to_tid = 0;
};

/// By Incident::is_storm.
inline constexpr std::string_view trigger_names[] = {"wait", "share"};

/// What watch adds to a report.
struct Incident {
  std::string id, started, host, kernel;
  bool is_ongoing = false;
  bool is_storm = false;      ///< Whether its waits are short, and count for their share of a task's time.
  std::uint64_t repeats = 1;  ///< How many stalls it has,
  std::uint64_t stalled_ns = 0, longest_ns = 0;  ///< and how long those were, without the time between.
  std::string lock_class;                        ///< Link::awaited_class() of the main chain's victim.
  std::string summary, cause, cause_object;      ///< Of the main chain.
  std::optional<Task> root;                      ///< Nothing if nobody is known to have held that.
  lf_evidence root_evidence = LF_BY_OWNER;
  std::uint64_t victims = 0, dropped_before = 0, removed_before = 0;

  bool root_is_guess() const { return root_evidence == LF_BY_STACK; }
  /// A text that is equal for incidents which are ranked together, by class, root's name and cause.
  std::string kind() const;
};

struct Report {
  enum class Command { blame, why, watch };

  Command command = Command::blame;
  std::uint64_t duration_ns = 0;
  std::uint64_t wait_ns = 0;     ///< For all locks, listed or not.
  std::uint64_t lock_count = 0;  ///< Likewise.
  std::vector<LockBlame> locks;
  /// The tasks that were stuck in other waits than those, by their roots. It is all that why has.
  std::vector<Stuck> stuck;
  Losses losses;
  std::optional<Times> times;                            ///< Of blame, unless the target is every task.
  std::optional<std::vector<LongWaitBlame>> long_waits;  ///< Of blame with --over.
  Incident incident;                                     ///< Of watch.
  /// A few victims, and their holders. Times count from the start. A snapshot has none.
  std::vector<Lane> lanes;
  std::optional<std::vector<WakeUp>> wake_ups;  ///< Of blame: those among the tasks that have lanes.
  std::vector<std::string> warnings;

  /// The chains of the locks, of the sleeps and of the stuck tasks.
  std::vector<const Chain*> chains() const;
  /// Of an incident: the chain that goes furthest to its root. May be null.
  const Chain* chain_to_root() const;
};

/// Whether waits, neither long nor many, are no stall.
bool is_negligible(std::uint64_t wait_ns, std::uint64_t longest_ns, std::uint64_t duration_ns);

}  // namespace lockfilter::stalls
