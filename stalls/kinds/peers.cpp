// Waits for the other end of a pipe or a socket, and for a child.
#include <sys/wait.h>

#include "stalls/kinds/other_ends.hpp"
#include "stalls/model/user_context.hpp"

namespace lockfilter::stalls::snapshot {
namespace {

class PeerFinder : public Finder {
 public:
  using Finder::Finder;

  bool suits(const Sleeper& sleeper) const override {
    return !sleeper.is_blocked() &&
           (sleeper.view.channel.end != LF_NO_CHANNEL || sleeper.activity.cause == Cause::child);
  }

  std::optional<Wait> find(const Sleeper& sleeper) override {
    const lf_task_view& view = sleeper.view;
    const SleepKind kind =
        kind_of_sleep(sleeper.activity, view.kernel_state, TaskId::of(view.id), view.channel, nullptr);
    if (view.channel.end == LF_LISTENER) return std::nullopt;
    if (kind.awaits_request) return ends_.idle_wait(view, kind.cause_object);
    if (!kind.what) return std::nullopt;

    Wait wait{.what = *kind.what,
              .cause = kind.cause,
              .cause_object = kind.cause_object,
              .certainty = Certainty::one_of,
              .is_ordinary = true};
    wait.stuck =
        kind.idleness == Idleness::stalled ? Stuckness::behind_busy_task : Stuckness::behind_stuck_task;
    if (kind.cause == Cause::child) {
      wait.complete = [this, &view](Wait& found) { found.holders = addresses_of(children_of(view)); };
      return wait;
    }
    wait.evidence = LF_BY_PEER;
    wait.complete = [this, &view](Wait& found) {
      found.holders = addresses_of(ends_.of(view));
      if (found.holders.empty() || found.cause != Cause::network) return;
      found.cause = Cause::peer;
      found.what.kind = "peer";
    };
    if (view.channel.writes) std::exchange(wait.complete, {})(wait);
    if (view.channel.writes && !wait.holders.empty()) wait.stuck = Stuckness::certain;
    return wait;
  }

 private:
  /// All their threads.
  Tasks children_of(const lf_task_view& parent) {
    if (children_.empty()) {
      for (const lf_task_view& task : table_.tasks)
        children_.emplace(structs_.read<std::uint32_t>(structs_.read(task.task, "task_struct", "real_parent"),
                                                       "task_struct", "tgid"),
                          &task);
    }
    const lf_user_context context = table_.kernel_reader.user_context(parent);
    const auto argument = [&](std::size_t i) { return static_cast<int>(argument_in(context, i)); };
    const int wanted = table_.activity_of(parent).operation.name != "waitid" ? argument(0)
                       : argument(0) == P_PID                                ? argument(1)
                                                                             : 0;
    Tasks children;
    for (auto [each, end] = children_.equal_range(parent.process); each != end; ++each)
      children.push_back(each->second);
    // A child in a PID namespace of its own has another number there.
    const auto named = std::ranges::find_if(
        children, [&](const lf_task_view* task) { return static_cast<int>(task->own_tid) == wanted; });
    if (named != children.end())
      std::erase_if(children, [process = (*named)->process](const lf_task_view* task) {
        return task->process != process;
      });
    return children;
  }

  OtherEnds ends_{table_};
  std::multimap<std::uint32_t, const lf_task_view*> children_;  ///< By their parent's process.
};

}  // namespace

const WaitKind peers_kind{
    {"waits for pipes, sockets and children", other_end_members + "task_struct.real_parent task_struct.tgid"},
    make_finder<PeerFinder>};

}  // namespace lockfilter::stalls::snapshot
