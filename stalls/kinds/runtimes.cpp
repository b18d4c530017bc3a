// Waits for the locks of Python, Java and PostgreSQL, which stalls/model/user_waits.cpp tells by a user
// stack.
#include "stalls/kinds/hotspot.hpp"
#include "stalls/kinds/other_ends.hpp"
#include "stalls/kinds/runtime_owners.hpp"
#include "stalls/model/user_context.hpp"

namespace lockfilter::stalls::snapshot {
namespace {

class RuntimeFinder : public Finder {
 public:
  using Finder::Finder;

  bool suits(const Sleeper& sleeper) const override {
    const std::string& call = sleeper.activity.operation.name;
    return sleeper.view.runtime != LF_NO_RUNTIME && !sleeper.is_blocked() &&
           (call == "futex" || (sleeper.view.runtime == LF_POSTGRES && call.starts_with("epoll_")));
  }

  std::optional<Wait> find(const Sleeper& sleeper) override {
    const lf_task_view& view = sleeper.view;
    const UserWait* found = user_wait_of(table_.with_user_stack(view));
    if (found && found->meaning == UserWait::Meaning::idle) return ends_.idle_wait(view, "");
    if (found && found->meaning == UserWait::Meaning::timer)
      return Wait{.cause = Cause::timer, .stuck = Stuckness::never, .is_ordinary = true};
    const bool has_parked = found && found->lock_class == "java::lock";
    if (!found || (found->meaning != UserWait::Meaning::lock && !has_parked)) return std::nullopt;

    Wait wait{.holders = addresses_of(owners_of(found->lock_class, view)), .is_ordinary = true};
    if (has_parked) wait.stack_pointer = stack_pointer_in(table_.kernel_reader.user_context(view));
    if (has_parked && wait.holders.empty()) {
      wait.stuck = Stuckness::never;
      // It may have had the lock since, or the JVM may keep its objects in a way that we cannot read.
      if (!table_.kernel_reader.is_still_asleep(view) || !hotspot_of(view).has_blocker(view))
        wait.stack_pointer = 0;
      return wait;
    }
    wait.what = WaitsFor::of(runtime_lock(found->lock_class, TaskId::of(view.id)));
    wait.is_retried = sleeper.activity.operation.name == "futex";
    return wait;
  }

 private:
  Tasks owners_of(std::string_view lock_class, const lf_task_view& waiter) {
    if (lock_class == "python::gil") return gil_owner(table_, waiter);
    if (lock_class == "postgres::lock") return postgres_lock_owners(table_, waiter);
    if (lock_class == "java::monitor") return hotspot_of(waiter).monitor_owner(waiter);
    return lock_class == "java::lock" ? hotspot_of(waiter).lock_owner(waiter) : Tasks{};
  }

  const HotSpot& hotspot_of(const lf_task_view& thread) {
    return machines_.try_emplace(thread.mm, table_, thread).first->second;
  }

  OtherEnds ends_{table_};
  std::map<Address, HotSpot> machines_;  ///< By mm.
};

}  // namespace

const WaitKind runtimes_kind{{"waits for the locks of runtimes",
                              other_end_members + "task_struct.real_parent task_struct.clear_child_tid"},
                             make_finder<RuntimeFinder>};

}  // namespace lockfilter::stalls::snapshot
