#include "stalls/snapshot/confirmation.hpp"

namespace lockfilter::stalls::snapshot {
namespace {

using Entry = Snapshot::Entry;

/// A little more than the usual period of cpu.max.
constexpr std::uint64_t between_readings_ns = 110'000'000;

class Confirmation {
 public:
  Confirmation(Snapshot& snapshot, std::span<const lf_task_view* const> tasks,
               const std::set<std::size_t>& retried, TaskTable& table)
      : snapshot_(snapshot), tasks_(tasks), table_(table) {
    for (std::size_t index = 0; index < tasks.size(); ++index) {
      const Entry& entry = snapshot.entries[index];
      if (entry.link.task.one_of_threads != 0) continue;
      if (tasks[index]->state == LF_RUNNING && entry.link.awaited_lock()) {
        spinners_[index] = user_time_of(*tasks[index]);
      } else if (tasks[index]->state != LF_SLEEPING) {
        runners_[index] = reading_of(table.kernel_reader.task_at(tasks[index]->task));
      } else if (retried.contains(index)) {
        if (const auto attempt = table.retries.retry_of(*tasks[index])) attempts_[index] = *attempt;
      } else if (entry.link.waits_for || entry.link.cause == Cause::dirty_throttle) {
        add_attempt(index);
      }
    }
    if (table.delay != Delay::none) catch_woken_writers();
  }

  void take() {
    for (const std::uint64_t due = table_.taken_at + delay_ns(); now() < due; poll_attempts())
      table_.kernel_reader.sleep_for(attempts_.empty() ? std::chrono::nanoseconds(due - std::min(due, now()))
                                                       : between_polls);
    poll_attempts();
    snapshot_.taken_at = now();
    for (const auto& [index, first] : runners_) settle_cpu_use(index, first);
    add_cpu_users();
    for (std::size_t index = 0; index < tasks_.size(); ++index) confirm(index);
  }

 private:
  std::uint64_t now() const { return table_.kernel_reader.now(); }

  void add_attempt(std::size_t index) {
    std::optional<Attempt> attempt = table_.retries.attempt_of(*tasks_[index]);
    if (!attempt) return;
    // Finding the holders has taken a while, so only a new view tells when its sleep began.
    if (const lf_task_view latest = table_.kernel_reader.task_at(attempt->task);
        latest.switches == attempt->switches)
      attempt = table_.retries.attempt_of(latest).value_or(*attempt);
    attempts_[index] = *attempt;
  }

  /// A throttled writer that has woken since the pass no longer has the words of that sleep on its stack.
  void catch_woken_writers() {
    std::set<Address> woken;
    for (std::size_t index = 0; index < tasks_.size(); ++index) {
      if (snapshot_.entries[index].link.cause == Cause::dirty_throttle && !attempts_.contains(index) &&
          !table_.kernel_reader.is_still_asleep(*tasks_[index]))
        woken.insert(tasks_[index]->task);
    }
    const auto caught = table_.retries.catch_in_attempts(std::move(woken));
    for (std::size_t index = 0; index < tasks_.size(); ++index) {
      if (const auto writer = caught.find(tasks_[index]->task); writer != caught.end())
        (attempts_[index] = writer->second.attempt).is_stale = true;
    }
  }

  std::uint64_t delay_ns() const {
    if (table_.delay == Delay::none) return 0;
    const std::uint64_t elapsed_ns = now() - table_.taken_at;
    // What such a task did until now is not known, so the time in which it is followed starts here.
    if (std::ranges::any_of(attempts_, [](const auto& each) { return each.second.is_stale; }))
      return elapsed_ns + between_readings_ns;
    std::uint64_t shortest_ns = stuck_after_ns;
    bool has_stuck = false;
    for (std::size_t index = 0; index < tasks_.size(); ++index) {
      if (!snapshot_.entries[index].is_victim) continue;
      has_stuck |= tasks_[index]->off_cpu_ns >= stuck_after_ns;
      if (table_.delay == Delay::until_stuck || attempts_.contains(index) || spinners_.contains(index))
        shortest_ns = std::min<std::uint64_t>(shortest_ns, tasks_[index]->off_cpu_ns);
    }
    const std::uint64_t until_stuck = stuck_after_ns - shortest_ns;
    return !runners_.empty() && (has_stuck || until_stuck > 0) ? elapsed_ns + between_readings_ns
                                                               : until_stuck;
  }

  void poll_attempts() {
    for (auto attempt = attempts_.begin(); attempt != attempts_.end();)
      attempt = table_.retries.goes_on(attempt->second) ? std::next(attempt) : attempts_.erase(attempt);
  }

  CpuReading reading_of(const lf_task_view& task) const {
    return {now(),
            task.runtime_ns,
            static_cast<lf_task_state>(task.state),
            task.stack.objects.throttles.cpu,
            table_.names.limits().throttled_periods(task.task),
            task.switches,
            table_.retries.voluntary_switches_of(task)};
  }

  void settle_cpu_use(std::size_t index, const CpuReading& at_start) {
    lf_task_view task = *tasks_[index];
    const lf_task_view latest = table_.kernel_reader.task_at(task.task);
    if (latest.id.started != task.id.started) return;
    const CpuReading last = table_.for_next_snapshot.cpu_readings[{task.task, task.id.started}] =
        reading_of(latest);
    const auto earlier = table_.earlier.cpu_readings.find({task.task, task.id.started});
    const CpuReading& first = earlier != table_.earlier.cpu_readings.end() ? earlier->second : at_start;

    // A task that ran until a moment ago was most likely preempted by us.
    constexpr std::uint64_t moment_ns = 20'000'000;
    const bool has_just_run = task.state == LF_PREEMPTED && task.off_cpu_ns < moment_ns;
    CpuUse use{has_just_run ? LF_RUNNING : static_cast<lf_task_state>(task.state),
               task.stack.objects.throttles.cpu};
    if (last.time - first.time >= stuck_after_ns) use = cpu_use_between(first, last, use);

    Link& link = snapshot_.entries[index].link;
    if (use.state != task.state) {
      link.state = static_cast<State>(use.state);
      link.set_cause(report::cause_of(link.state, link.words, link.functions()), {});
      link.off_cpu_ns.reset();
    }
    if (use.state == LF_THROTTLED && use.throttled_group != 0)
      link.set_cause(Cause::cpu_quota, table_.names.limits().cpu_max(use.throttled_group));
  }

  /// What the other tasks of its CPU have had since the first look.
  void add_cpu_users() {
    constexpr std::size_t max_queues = 16;
    std::map<Address, std::vector<const Link*>> queued;
    for (const auto& [index, first] : runners_) {
      if (snapshot_.entries[index].link.cause == Cause::no_cpu && queued.size() < max_queues)
        queued[tasks_[index]->runqueue].push_back(&snapshot_.entries[index].link);
    }
    for (const lf_task_view& task : table_.tasks) {
      const auto waiters = queued.find(task.runqueue);
      if (waiters == queued.end() || (task.state == LF_SLEEPING && task.off_cpu_ns >= stuck_after_ns))
        continue;
      const std::pair key(task.task, task.id.started);
      const lf_task_view latest = table_.kernel_reader.task_at(task.task);
      table_.for_next_snapshot.runtimes[key] = latest.runtime_ns;
      const auto earlier = table_.earlier.runtimes.find(key);
      const bool has_earlier = earlier != table_.earlier.runtimes.end();
      if (latest.id.started != task.id.started || latest.runqueue != task.runqueue ||
          now() - (has_earlier ? table_.earlier.taken_at : table_.taken_at) < stuck_after_ns)
        continue;
      for (const Link* waiter : waiters->second) {
        if (waiter->task.identity() != std::pair<std::uint32_t, std::uint64_t>(task.id.tid, task.id.started))
          snapshot_.usage.add_cpu(waiter->task.tid, waiter->task.started, TaskId::of(task.id),
                                  latest.runtime_ns - (has_earlier ? earlier->second : task.runtime_ns));
      }
    }
  }

  std::uint64_t user_time_of(const lf_task_view& task) const {
    return table_.structs.read(task.task, "task_struct", "utime");
  }

  /// In the same system call, as far as can be told, and for the same lock.
  bool spins_on(std::size_t index) const {
    const lf_task_view& task = *tasks_[index];
    const std::optional<OldWait> spin = table_.spinners.find(runner_of(task));
    return spin && spin->lock.address == snapshot_.entries[index].link.awaited_lock()->id.address &&
           user_time_of(task) == spinners_.at(index) &&
           table_.kernel_reader.task_at(task.task).switches == task.switches;
  }

  void confirm(std::size_t index) {
    Entry& entry = snapshot_.entries[index];
    Link& link = entry.link;
    const std::uint64_t elapsed_ns = snapshot_.taken_at - table_.taken_at;
    const bool has_stayed =
        spinners_.contains(index)
            ? spins_on(index)
            : attempts_.contains(index) || table_.kernel_reader.is_still_asleep(*tasks_[index]);
    if (!has_stayed) entry.next.clear();
    if (!has_stayed && spinners_.contains(index))
      link = {table_.activity_of(*tasks_[index]), link.task, link.state};
    if (!has_stayed && link.has_no_holder()) link.wait_for(NamedLock(*link.waits_for->lock), link.reads);
    if (has_stayed && (link.off_cpu_ns || attempts_.contains(index) || spinners_.contains(index)))
      link.off_cpu_ns = link.off_cpu_ns.value_or(0) + elapsed_ns;
    if (!entry.is_victim || (has_stayed && tasks_[index]->off_cpu_ns + elapsed_ns >= stuck_after_ns)) return;
    entry.is_victim = false;
    ++snapshot_.brief_waits;
  }

  Snapshot& snapshot_;
  std::span<const lf_task_view* const> tasks_;
  TaskTable& table_;
  std::map<std::size_t, Attempt> attempts_;  ///< By entry, as are the next two.
  std::map<std::size_t, CpuReading> runners_;
  std::map<std::size_t, std::uint64_t> spinners_;  ///< With their time in user mode.
};

}  // namespace

void confirm_snapshot(Snapshot& snapshot, std::span<const lf_task_view* const> tasks,
                      const std::set<std::size_t>& retried, TaskTable& table) {
  Confirmation(snapshot, tasks, retried, table).take();
}

}  // namespace lockfilter::stalls::snapshot
