// Waits for the locks of Python, Java and PostgreSQL, which stalls/model/user_waits.cpp tells by a user
// stack.
#include "stalls/kinds/cpython.hpp"
#include "stalls/kinds/hotspot.hpp"
#include "stalls/kinds/other_ends.hpp"
#include "stalls/kinds/postgres.hpp"
#include "stalls/kinds/threads.hpp"
#include "stalls/model/user_context.hpp"

namespace lockfilter::stalls::snapshot {
namespace {

class RuntimeFinder : public Finder {
 public:
  using Finder::Finder;

  bool suits(const Sleeper& sleeper) const override {
    const std::string& call = sleeper.activity.operation.name;
    // Unwinding every thread is too slow for a whole machine, and for a snapshot that is repeated.
    const bool is_asked_for =
        table_.has_named_target && table_.delay == Delay::until_stuck && sleeper.view.is_target;
    if (sleeper.is_blocked()) return false;
    return call == "futex" ? sleeper.view.runtime != LF_NO_RUNTIME || is_asked_for
                           : sleeper.view.runtime == LF_POSTGRES && call.starts_with("epoll_");
  }

  std::optional<Wait> find(const Sleeper& sleeper) override {
    using enum UserWait::Meaning;
    const lf_task_view& view = sleeper.view;
    const Activity activity = table_.with_user_stack(view);
    const UserWait* found = user_wait_of(activity);
    if (!found) return std::nullopt;
    if (found->meaning == idle) return ends_.idle_wait(view, "");
    if (found->meaning == timer)
      return Wait{.cause = Cause::timer, .stuck = Stuckness::never, .is_ordinary = true};
    if (found->meaning == stall || found->meaning == future) {
      const SleepKind kind = kind_of_sleep(activity, view.kernel_state, TaskId::of(view.id), {}, nullptr);
      return Wait{.what = kind.what.value_or(WaitsFor{}),
                  .stuck = found->meaning == stall ? Stuckness::certain : Stuckness::behind_stuck_task,
                  .is_ordinary = true};
    }
    if (found->lock_class.empty()) return std::nullopt;

    Wait wait{.holders = addresses_of(owners_of(found->lock_class, view)), .is_ordinary = true};
    const bool has_parked = found->lock_class == "java::lock";
    if (has_parked) wait.stack_pointer = stack_pointer_in(table_.kernel_reader.user_context(view));
    if (found->meaning == lock_or_idle && wait.holders.empty()) {
      if (!has_parked) return std::nullopt;
      wait.stuck = Stuckness::never;
      // It may have had the lock since, or the JVM may keep its objects in a way that we cannot read.
      if (!table_.kernel_reader.is_still_asleep(view) || !hotspot_of(view).has_blocker(view))
        wait.stack_pointer = 0;
      return wait;
    }
    if (wait.holders.empty()) {
      wait.holders = suspects_of(found->lock_class, view);
      wait.certainty = Certainty::guess;
    }
    wait.what = WaitsFor::of(runtime_lock(found->lock_class, TaskId::of(view.id)));
    wait.is_retried = sleeper.activity.operation.name == "futex";
    return wait;
  }

 private:
  Tasks owners_of(std::string_view lock_class, const lf_task_view& waiter) {
    if (lock_class == "python::gil") return gil_owner(table_, waiter);
    if (lock_class == "python::lock") return PythonLock(table_, waiter).owner();
    if (lock_class == "postgres::lock") return postgres_lock_owners(table_, waiter);
    if (lock_class == "java::monitor") return hotspot_of(waiter).monitor_owner(waiter);
    return lock_class == "java::lock" ? hotspot_of(waiter).lock_owner(waiter) : Tasks{};
  }

  const std::vector<Address>& suspects_of(std::string_view lock_class, const lf_task_view& waiter) {
    // A search goes through all the tasks of a process or a server, so the waiters for one lock share it.
    const Address subject = lock_class == "python::lock" ? futex_awaited_by(table_, waiter) : 0;
    const Address space = lock_class == "postgres::lwlock"
                              ? structs_.read(waiter.task, "task_struct", "real_parent")
                              : waiter.mm;
    const auto [known, is_new] = suspects_.try_emplace({lock_class, space, subject});
    if (!is_new) return known->second;
    if (lock_class == "python::lock") known->second = addresses_of(PythonLock(table_, waiter).suspects());
    if (lock_class == "postgres::lwlock") known->second = addresses_of(lwlock_suspects(table_, waiter));
    if (lock_class == "java::safepoint")
      known->second = addresses_of(hotspot_of(waiter).safepoint_suspects());
    return known->second;
  }

  const HotSpot& hotspot_of(const lf_task_view& thread) {
    return machines_.try_emplace(thread.mm, table_, thread).first->second;
  }

  OtherEnds ends_{table_};
  std::map<Address, HotSpot> machines_;  ///< By mm.
  std::map<std::tuple<std::string_view, Address, Address>, std::vector<Address>> suspects_;
};

}  // namespace

const WaitKind runtimes_kind{{"waits for the locks of runtimes",
                              other_end_members + "task_struct.real_parent task_struct.clear_child_tid"},
                             make_finder<RuntimeFinder>};

}  // namespace lockfilter::stalls::snapshot
