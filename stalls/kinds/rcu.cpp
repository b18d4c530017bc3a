// Waits for a grace period. That is delayed by readers that were preempted, and by CPUs that have yet to
// report.
#include <set>

#include "stalls/kinds/kinds.hpp"

namespace lockfilter::stalls::snapshot {
namespace {

class RcuFinder : public Finder {
 public:
  using Finder::Finder;

  bool suits(const Sleeper& sleeper) const override {
    return sleeper.is_blocked() && sleeper.activity.cause == Cause::rcu;
  }

  std::optional<Wait> find(const Sleeper& sleeper) override {
    Wait wait{.what = {"rcu", "", "an RCU grace period", "delays an RCU grace period"}, .cause = Cause::rcu};
    // These kinds keep no track of their readers that leads to a task.
    const bool is_other_kind = sleeper.is_in("synchronize_srcu") || sleeper.is_in("__synchronize_srcu") ||
                               sleeper.is_in("synchronize_rcu_tasks") || sleeper.is_in("rcu_barrier_tasks");
    if (is_other_kind) return wait;
    if (!readers_) readers_ = preempted_readers();
    wait.holders = *readers_;
    if (!wait.holders.empty()) return wait;
    // What a CPU runs at this instant need not be what has kept it from reporting.
    if (!runners_) runners_ = tasks_on_late_cpus();
    wait.holders = *runners_;
    wait.certainty = Certainty::guess;
    return wait;
  }

 private:
  std::vector<Address> preempted_readers() const {
    std::vector<Address> tasks;
    for (const lf_task_view& task : table_.tasks) {
      const Address node = structs_.read(task.task, "task_struct", "rcu_blocked_node");
      if ((structs_.read(node, "rcu_node", "gp_tasks") | structs_.read(node, "rcu_node", "exp_tasks")) != 0)
        tasks.push_back(task.task);
    }
    return tasks;
  }

  std::vector<Address> tasks_on_late_cpus() const {
    std::vector<Address> tasks;
    std::set<Address> runqueues;
    for (const lf_task_view& task : table_.tasks) runqueues.insert(task.runqueue);
    const auto data = structs_.types.find_per_cpu_variable("rcu_data"),
               queues = structs_.types.find_per_cpu_variable("runqueues");
    if (!data || !queues) return tasks;
    for (const Address runqueue : runqueues) {
      const Address own = runqueue - queues->offset + data->offset,
                    node = structs_.read(own, "rcu_data", "mynode");
      const Address unreported =
          structs_.read(node, "rcu_node", "qsmask") | structs_.read(node, "rcu_node", "expmask");
      const Address running = structs_.read(runqueue, "rq", "curr");
      // Each CPU owes a report for a moment in every grace period, as ours may now.
      if ((unreported & structs_.read(own, "rcu_data", "grpmask")) != 0 &&
          running != structs_.read(runqueue, "rq", "idle") &&
          running != table_.machine.memory().current_task())
        tasks.push_back(running);
    }
    return tasks;
  }

  std::optional<std::vector<Address>> readers_, runners_;
};

}  // namespace

const WaitKind rcu_kind{{"waits for grace periods",
                         "rcu_node.gp_tasks rcu_node.exp_tasks rcu_node.qsmask rcu_node.expmask "
                         "rcu_data.mynode rcu_data.grpmask rq.curr rq.idle ?task_struct.rcu_blocked_node"},
                        make_finder<RcuFinder>};

}  // namespace lockfilter::stalls::snapshot
