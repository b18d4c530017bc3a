// Waits for a work item. The waiter queues a barrier behind it, which is on its own stack.
#include "stalls/kinds/kinds.hpp"

namespace lockfilter::stalls::snapshot {
namespace {

class WorkFinder : public Finder {
 public:
  using Finder::Finder;

  bool suits(const Sleeper& sleeper) const override {
    return sleeper.is_blocked() &&
           (sleeper.activity.cause == Cause::work || sleeper.is_in("__flush_workqueue"));
  }

  std::optional<Wait> find(const Sleeper& sleeper) override {
    if (sleeper.is_in("__flush_workqueue")) return wait_for_queue(sleeper);
    for (std::size_t i = 0; i < sleeper.words.size(); ++i) {
      if (table_.function_starting_at(sleeper.words[i]) != "wq_barrier_func") continue;
      const Address barrier =
          structs_.container_of(sleeper.view.stack_start + i * sizeof(Address), "wq_barrier", "work.func");
      const Address link = barrier + structs_.types.offset_of("wq_barrier", "work.entry");
      if (structs_.read(barrier, "wq_barrier", "task") == sleeper.view.task && structs_.word_at(link) != link)
        return wait_behind(barrier, link);
    }
    return std::nullopt;
  }

 private:
  struct Worker {
    Address task, queue,
        function;  ///< The pool_workqueue of the item that it runs, and that item's function.
  };

  /// The busy workers, by the heads of their lists of scheduled items.
  const std::map<Address, Worker>& workers() {
    if (workers_) return *workers_;
    workers_.emplace();
    for (const lf_task_view& task : table_.tasks) {
      const Address worker = table_.worker_of(task);
      if (structs_.read(worker, "worker", "current_work") == 0) continue;
      (*workers_)[worker + structs_.types.offset_of("worker", "scheduled")] = {
          task.task, structs_.read(worker, "worker", "current_pwq"),
          structs_.read(worker, "worker", "current_func")};
    }
    return *workers_;
  }

  Wait wait_for_item(Address function, std::string_view role) const {
    const std::string name(table_.function_starting_at(function));
    const std::string text = name.empty() ? "a work item" : "the work item " + printable(name);
    return {.what = {"work", name, text, formatted("{}{}", role, text)},
            .cause = Cause::work,
            .cause_object = name};
  }

  Wait wait_behind(Address barrier, Address link) {
    constexpr int max_barriers = 1 << 16;
    constexpr Address flags_in_data = 0xff;
    // Other barriers may be between it and the item, or the head of a worker that has taken the item off its
    // list.
    Address function = 0;
    for (int passed = 0; passed < max_barriers; ++passed) {
      link = structs_.read(link, "list_head", "prev");
      if (const auto worker = workers().find(link); worker != workers().end()) {
        Wait wait = wait_for_item(worker->second.function, "runs ");
        wait.holders = {worker->second.task};
        return wait;
      }
      function = structs_.read(structs_.container_of(link, "work_struct", "entry"), "work_struct", "func");
      if (table_.function_starting_at(function) != "wq_barrier_func") break;
    }

    Wait wait = wait_for_item(function, "runs the item before ");
    wait.certainty = Certainty::one_of;
    const Address queue = structs_.read(barrier, "wq_barrier", "work.data") & ~flags_in_data;
    for (const auto& [head, worker] : workers()) {
      if (worker.queue == queue) wait.holders.push_back(worker.task);
    }
    if (!wait.holders.empty()) return wait;

    // A worker has been woken for it, or keeps the pool busy with another queue's item.
    wait = wait_for_item(function, "has yet to run ");
    wait.certainty = Certainty::one_of;
    for (const lf_task_view& task : table_.tasks) {
      const Address pool =
          task.state != LF_SLEEPING ? structs_.read(table_.worker_of(task), "worker", "pool") : 0;
      if (pool != 0 && pool == structs_.read(queue, "pool_workqueue", "pool"))
        wait.holders.push_back(task.task);
    }
    return wait;
  }

  /// The queue that is being flushed is on the stack, and has a flusher.
  std::optional<Wait> wait_for_queue(const Sleeper& sleeper) {
    std::optional<Wait> wait;
    for (const auto& [head, worker] : workers()) {
      const Address queue = structs_.read(worker.queue, "pool_workqueue", "wq");
      if (std::ranges::count(sleeper.words, queue) == 0 ||
          structs_.read(queue, "workqueue_struct", "first_flusher") == 0)
        continue;
      const std::string name = structs_.text(queue, "workqueue_struct", "name"),
                        text = "the workqueue " + printable(name);
      if (!wait)
        wait = Wait{.what = {"work", name, text, "runs an item of " + text},
                    .cause = Cause::work,
                    .cause_object = name,
                    .certainty = Certainty::one_of};
      wait->holders.push_back(worker.task);
    }
    return wait;
  }

  std::optional<std::map<Address, Worker>> workers_;
};

}  // namespace

const WaitKind work_kind{
    {"waits for work items",
     worker_members +
         "wq_barrier.work.func wq_barrier.work.entry wq_barrier.work.data wq_barrier.task "
         "worker.pool pool_workqueue.pool worker.current_pwq "
         "worker.current_func worker.scheduled list_head.prev work_struct.entry work_struct.func "
         "pool_workqueue.wq workqueue_struct.first_flusher workqueue_struct.name"},
    make_finder<WorkFinder>};

}  // namespace lockfilter::stalls::snapshot
