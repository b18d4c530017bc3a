// Waits for a child of vfork, which points to a completion on its parent's stack until it calls exec or ends.
#include "stalls/kinds/kinds.hpp"

namespace lockfilter::stalls::snapshot {
namespace {

class VforkFinder : public Finder {
 public:
  using Finder::Finder;

  bool suits(const Sleeper& sleeper) const override {
    return sleeper.is_blocked() && (sleeper.is_in("kernel_clone") || sleeper.is_in("wait_for_vfork_done"));
  }

  std::optional<Wait> find(const Sleeper& sleeper) override {
    if (children_.empty()) {
      for (const lf_task_view& task : table_.tasks)
        children_[structs_.read(task.task, "task_struct", "vfork_done")] = task.task;
    }
    const auto child = children_.lower_bound(sleeper.view.stack_start);
    if (child == children_.end() || !sleeper.has_on_stack(child->first)) return std::nullopt;
    return Wait{.what = {"vfork", "", "its child of vfork", "has yet to call exec after vfork"},
                .cause = Cause::child,
                .holders = {child->second}};
  }

 private:
  std::map<Address, Address> children_;  ///< By their completions.
};

}  // namespace

const WaitKind vfork_kind{{"waits for children of vfork", "task_struct.vfork_done"},
                          make_finder<VforkFinder>};

}  // namespace lockfilter::stalls::snapshot
