#include "stalls/snapshot/builder.hpp"

#include <unistd.h>

#include "stalls/kinds/kinds.hpp"
#include "stalls/snapshot/confirmation.hpp"
#include "stalls/snapshot/disk_users.hpp"
#include "stalls/snapshot/suspects.hpp"

namespace lockfilter::stalls::snapshot {
namespace {

constexpr std::size_t max_listed = 64;

void name_wait(Link& link, const Wait& wait) {
  if (wait.what.lock) {
    link.wait_for(*wait.what.lock, wait.reads);
    if (wait.cause != Cause::other) link.wait_without_holder(wait.cause);
    return;
  }
  if (!wait.what.kind.empty()) link.waits_for = wait.what;
  link.cause = wait.cause;
  link.cause_object = wait.cause_object;
  link.limit = {};
  if (!wait.limit.file.empty()) link.set_cause(Cause::io_limit, wait.limit);
}

class Builder {
 public:
  explicit Builder(TaskTable& table) : table_(table) {
    for (const WaitKind* kind : wait_kinds) finders_.emplace_back(kind, kind->make(table));
  }

  Snapshot snapshot() {
    const auto own_pid = static_cast<std::uint32_t>(::getpid());
    snapshot_.entries.reserve(table_.tasks.size());
    Tasks maybe_idle;
    bool has_stopped_task = false;
    for (const lf_task_view& task : table_.tasks) {
      has_stopped_task |= task.is_stopped != 0;
      if (!task.is_target || task.id.pid == own_pid) continue;
      if (is_stuck(task)) {
        snapshot_.entries[entry_of(task)].is_victim = true;
      } else if (const Wait* wait = wait_of(task); wait && wait->stuck != Stuckness::never) {
        if (table_.has_named_target || wait->stuck == Stuckness::behind_busy_task)
          maybe_idle.push_back(&task);
      } else if (wait && wait->stack_pointer != 0) {
        entry_of(task);
      }
    }
    if (!table_.has_named_target && !has_stopped_task &&
        std::ranges::none_of(snapshot_.entries, &Snapshot::Entry::is_victim))
      maybe_idle.clear();
    for (const lf_task_view* task : maybe_idle) snapshot_.entries[entry_of(*task)].is_victim = true;
    for (std::size_t entry = 0; entry < views_.size(); ++entry) follow(entry);
    for (const kernel::Reader* reader : {&kernel::paths_reader, &kernel::objects_reader}) {
      if (!views_.empty()) table_.structs_for(*reader);
    }
    std::set<std::size_t> retried;
    for (std::size_t entry = 0; entry < views_.size(); ++entry) {
      if (const Wait* wait = wait_of(*views_[entry]); wait && wait->is_retried) retried.insert(entry);
    }
    confirm_snapshot(snapshot_, views_, retried, table_);
    for (const lf_task_view* task : maybe_idle) settle_idleness(entry_of(*task));
    add_users();
    snapshot_.warnings = table_.warnings;
    return std::move(snapshot_);
  }

  Snapshot waits() {
    for (const lf_task_view& task : table_.tasks) {
      Wait* wait = wait_of(task);
      // The other end may be missing from the table, so the channel tells whether it is on this machine.
      const bool writes_to_peer = wait && task.channel.writes && wait->what.kind == "peer";
      if (!is_stuck(task) && !writes_to_peer) continue;
      Snapshot::Entry& entry = snapshot_.entries[entry_of(task)];
      if (!wait) continue;
      entry.is_in_ordinary_sleep = wait->is_ordinary && !writes_to_peer;
      // It takes all tasks to tell that a lock's owner is gone.
      if (wait->cause == Cause::owner_exited || wait->cause == Cause::forked) wait->cause = Cause::other;
      name_wait(entry.link, *wait);
    }
    return std::move(snapshot_);
  }

 private:
  struct Holders {
    std::vector<std::size_t> entries;
    std::shared_ptr<const Suspects> suspects;
  };

  /// Null if no finder knows it, as for a task that is idle.
  Wait* wait_of(const lf_task_view& task) {
    if (task.state == LF_RUNNING) return spin_of(task);
    if (task.state != LF_SLEEPING || task.is_stopped || (task.kernel_state & LF_TASK_NOLOAD) != 0)
      return nullptr;
    const auto [known, is_new] = waits_.try_emplace(task.task);
    if (!is_new) return known->second.get();
    const std::vector<__u64> words = table_.words_of(task);
    const Sleeper sleeper{task, table_.activity_of(task), words};
    for (const auto& [kind, finder] : finders_) {
      if (!finder->suits(sleeper) || !table_.structs_for(kind->reader)) continue;
      if (auto wait = finder->find(sleeper))
        return (known->second = std::make_unique<Wait>(std::move(*wait))).get();
    }
    return nullptr;
  }

  /// It takes two looks to tell that a spin lasts.
  Wait* spin_of(const lf_task_view& task) {
    const auto [known, is_new] = waits_.try_emplace(task.task);
    if (!is_new || table_.delay == Delay::none || is_ours(task)) return known->second.get();
    const std::optional<OldWait> spin = table_.spinners.find(runner_of(task));
    if (!spin || !table_.structs_for(locks_kind.reader)) return nullptr;
    Finder& finder =
        *std::ranges::find(finders_, &locks_kind, [](const auto& each) { return each.first; })->second;
    if (auto wait = finder.find({task, table_.activity_of(task), {}, &*spin}))
      known->second = std::make_unique<Wait>(std::move(*wait));
    return known->second.get();
  }

  void add_users() {
    std::set<std::string> devices = table_.devices;
    for (const Snapshot::Entry& entry : snapshot_.entries) {
      const Cause cause = entry.link.cause;
      if (entry.next.empty() &&
          (cause == Cause::disk || cause == Cause::dirty_throttle || cause == Cause::journal))
        devices.insert(entry.link.cause_object);
    }
    if (!table_.devices.empty() || std::ranges::any_of(snapshot_.entries, &Snapshot::Entry::is_victim))
      add_disk_users(devices, table_, snapshot_.usage);
    for (Snapshot::Entry& entry : snapshot_.entries) {
      if (entry.next.empty()) snapshot_.usage.name_users(entry.link, table_.kernel);
    }
  }

  bool is_stuck(const lf_task_view& task) {
    const Wait* wait = lf_is_blocked(task.kernel_state) ? nullptr : wait_of(task);
    return lf_is_blocked(task.kernel_state) || (wait && wait->stuck == Stuckness::certain);
  }

  /// This process, or the one that supervises it.
  static bool is_ours(const lf_task_view& task) {
    const auto pid = static_cast<pid_t>(task.id.pid);
    return pid == ::getpid() ||
           (pid == ::getppid() &&
            std::string_view(program_invocation_short_name).starts_with(task.id.process_comm));
  }

  /// For a task that reads or awaits a child, as idle ones do too.
  void settle_idleness(std::size_t index) {
    constexpr std::size_t max_links = 64;
    Snapshot::Entry& entry = snapshot_.entries[index];
    std::size_t last = index;
    for (std::size_t links = 0; links < max_links && !snapshot_.entries[last].next.empty(); ++links) {
      last = snapshot_.entries[last].next.front();
      const Snapshot::Entry& holder = snapshot_.entries[last];
      if (is_ours(*views_[last])) {
        entry.is_victim = false;
        return;
      }
      const bool has_stayed = holder.link.off_cpu_ns.value_or(0) >= stuck_after_ns || !holder.next.empty();
      if (holder.link.is_stopped || (holder.link.has_state() && has_stayed && is_stuck(*views_[last])))
        return;
    }
    const Link* peer = entry.next.empty() ? nullptr : &snapshot_.entries[entry.next.front()].link;
    const bool is_busy = peer && peer->has_state() && peer->cause != Cause::idle &&
                         (peer->state != State::sleeping || peer->cause != Cause::other);
    const bool is_stalled = views_[index]->channel.writes ||
                            (is_busy && wait_of(*views_[index])->stuck == Stuckness::behind_busy_task);
    entry.may_be_idle = !is_stalled;
    entry.is_victim &= table_.has_named_target;
  }

  Task name_of(const lf_task_view& task) { return describe(TaskId::of(task.id), table_.kernel); }

  /// For a task with no stack.
  void name_operation(std::size_t entry) {
    Link& link = snapshot_.entries[entry].link;
    if (link.stack.empty()) link.operation = report::operation_of(views_[entry]->stack.activity, {});
  }

  void add_user_stack(std::size_t entry) {
    constexpr std::size_t max_user_stacks = 1000;
    Link& link = snapshot_.entries[entry].link;
    if (link.state == State::running || !link.user_stack.empty() || link.task.one_of_threads != 0 ||
        user_stacks_++ >= max_user_stacks)
      return;
    Activity whole = table_.with_user_stack(*views_[entry]);
    link.user_stack = std::move(whole.user_stack);
    link.user_function = std::move(whole.user_function);
  }

  std::size_t entry_of(const lf_task_view& task) {
    const auto [known, is_new] = entries_.try_emplace(task.task, views_.size());
    if (!is_new) return known->second;
    views_.push_back(&task);
    Link link{table_.activity_of(task), name_of(task), static_cast<State>(task.state)};

    if (task.off_cpu_ns != 0) link.off_cpu_ns = task.off_cpu_ns;
    link.is_stopped = task.is_stopped != 0;
    snapshot_.entries.push_back({.link = std::move(link),
                                 .id = TaskId::of(task.id),
                                 .kernel_tid = task.tid,
                                 .kernel_pid = task.process,
                                 .switches = task.switches});
    if (task.state != LF_RUNNING) name_operation(known->second);
    return known->second;
  }

  static TaskId id_of_process(const Tasks& threads) {
    TaskId process = TaskId::of(threads.front()->id);
    process.comm = process.process_comm;
    process.tid = 0;
    process.started = process.process_started;
    process.one_of_threads = threads.size();
    return process;
  }

  Task name_of_process(const Tasks& threads) { return describe(id_of_process(threads), table_.kernel); }

  /// An entry for a process of which some thread is the holder. It has no state, unless all are stopped.
  std::size_t entry_of_process(const Tasks& threads) {
    if (threads.size() == 1) return entry_of(*threads.front());
    const auto [known, is_new] = processes_.try_emplace(std::ranges::min(threads)->task, views_.size());
    if (!is_new) return known->second;
    views_.push_back(threads.front());
    snapshot_.entries.push_back({{.task = name_of_process(threads),
                                  .state = State::sleeping,
                                  .is_stopped = std::ranges::all_of(threads, &lf_task_view::is_stopped)}});
    snapshot_.entries.back().id = id_of_process(threads);
    snapshot_.entries.back().kernel_pid = threads.front()->process;
    return known->second;
  }

  /// A task that is blocked in turn is the likeliest to matter, and then the one longest off the CPU.
  void sort_likeliest_first(Tasks& tasks) {
    std::ranges::stable_sort(tasks, std::greater{}, [&](const lf_task_view* task) {
      return std::pair(is_stuck(*task), task->off_cpu_ns);
    });
  }

  Holders guess_among(const std::vector<Tasks>& candidates) {
    Suspects suspects{.count = candidates.size(), .holders = 1};
    for (const Tasks& threads : std::span(candidates).first(std::min(candidates.size(), max_listed)))
      suspects.tasks.push_back(threads.size() == 1 ? name_of(*threads.front()) : name_of_process(threads));
    return {{entry_of_process(candidates.front())}, std::make_shared<const Suspects>(std::move(suspects))};
  }

  Holders named_holders(const Wait& wait) {
    Tasks tasks;
    for (const Address address : wait.holders) {
      const lf_task_view* task = table_.task_at(address);
      if (task && (task->kernel_state & LF_TASK_DEAD) == 0) tasks.push_back(task);
    }
    if (tasks.empty()) return {};
    if (tasks.size() > 1) sort_likeliest_first(tasks);
    if (wait.certainty == Certainty::each || (wait.certainty == Certainty::one_of && tasks.size() == 1))
      return {{entry_of(*tasks.front())}};

    // A server's thread that is blocked in turn leads further than its process does.
    const bool goes_by_thread =
        wait.certainty == Certainty::guess || (!wait.what.lock && is_stuck(*tasks.front()));
    std::vector<Tasks> candidates;
    std::map<std::pair<std::uint32_t, std::uint64_t>, std::size_t> places;
    for (const lf_task_view* task : tasks) {
      const auto [place, is_new] =
          places.try_emplace(goes_by_thread ? std::pair(task->id.tid, task->id.started)
                                            : std::pair(task->id.pid, task->id.process_started),
                             candidates.size());
      (is_new ? candidates.emplace_back() : candidates[place->second]).push_back(task);
    }
    return goes_by_thread || candidates.size() > 1 ? guess_among(candidates)
                                                   : Holders{{entry_of_process(candidates.front())}};
  }

  Holders suspected_holders(const Clues& clues) {
    const auto waits_for_it = [&](const lf_task_view* task) {
      const Wait* wait = wait_of(*task);
      return wait && ((wait->clues && wait->clues->held == clues.held) ||
                      (wait->what.lock && wait->what.lock->id.address == clues.held));
    };
    Tasks tasks = stacks_.suspects(clues);
    std::erase_if(tasks, waits_for_it);
    // A reader that reads again queues behind any writer, which waits for that very reader.
    if (const lf_task_view* latest = table_.task_at(clues.latest_holder);
        tasks.empty() && latest && waits_for_it(latest))
      tasks.push_back(latest);
    if (tasks.empty() && clues.needs_blocked_task) return {};

    Suspects suspects{.count = tasks.size(), .holders = clues.holders};
    Holders holders;
    for (const lf_task_view* task : std::span(tasks).first(std::min(tasks.size(), max_listed))) {
      suspects.tasks.push_back(name_of(*task));
      if (holders.entries.empty() || suspects.fit_the_count()) holders.entries.push_back(entry_of(*task));
    }
    holders.suspects = std::make_shared<const Suspects>(std::move(suspects));
    return holders;
  }

  void follow(std::size_t index) {
    Wait* wait = snapshot_.entries[index].link.task.one_of_threads == 0 ? wait_of(*views_[index]) : nullptr;
    if (!wait) return;
    if (wait->complete) std::exchange(wait->complete, {})(*wait);
    if (wait->clues && !suspected_.contains(wait->clues->held))
      suspected_[wait->clues->held] = suspected_holders(*wait->clues);
    const Holders holders = wait->clues ? suspected_[wait->clues->held] : named_holders(*wait);

    Snapshot::Entry& entry = snapshot_.entries[index];
    entry.next = holders.entries;
    entry.evidence = holders.suspects ? LF_BY_STACK : wait->evidence;
    entry.is_in_ordinary_sleep = wait->is_ordinary;
    entry.stack_pointer = wait->stack_pointer;
    entry.link.suspects = holders.suspects;
    name_wait(entry.link, *wait);
    if (!wait->what.lock) {
      if (wait->is_ordinary && !entry.next.empty()) add_user_stack(entry.next.front());
      return;
    }
    if (views_[index]->state == LF_RUNNING) name_operation(index);
    if (entry.next.empty()) return;
    // The registers of a task that runs may be from an earlier call, unless it holds a lock of the kernel's.
    wait->what.lock->is_in_user_space() ? add_user_stack(entry.next.front())
                                        : name_operation(entry.next.front());
  }

  TaskTable& table_;
  std::vector<std::pair<const WaitKind*, std::unique_ptr<Finder>>> finders_;
  StackSearch stacks_{table_, [this](const lf_task_view& task) { return is_stuck(task); }};
  std::unordered_map<Address, std::unique_ptr<Wait>> waits_;  ///< By task, as is the next.
  std::unordered_map<Address, std::size_t> entries_;
  std::unordered_map<Address, std::size_t> processes_;  ///< Each by one of its threads.
  std::unordered_map<Address, Holders> suspected_;      ///< By what they hold.
  Tasks views_;                                         ///< One for each entry.
  Snapshot snapshot_;
  std::size_t user_stacks_ = 0;
};

}  // namespace

void require_addresses(const LiveMachine& machine) {
  if (!machine.functions().empty()) return;
  throw Error(ErrorKind::privilege, "the kernel hides its addresses, so no wait can be told from another",
              "that takes CAP_SYSLOG, and kernel.kptr_restrict below 2");
}

Snapshot take_snapshot(TaskTable& table) { return Builder(table).snapshot(); }

Snapshot find_waits(TaskTable& table) { return Builder(table).waits(); }

}  // namespace lockfilter::stalls::snapshot
