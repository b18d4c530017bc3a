#include "why/look.hpp"

#include <unistd.h>

#include <array>
#include <thread>

#include "why/finders.hpp"
#include "why/suspects.hpp"

namespace lockfilter::why {
namespace {

using Tasks = std::vector<const lf_task_view*>;
using Clock = std::chrono::steady_clock;

constexpr std::size_t most_listed = 64;

class Looker {
 public:
  explicit Looker(Scene& scene) : scene_(scene) {}

  waits::Look look(Patience patience) {
    const Clock::time_point first_look = Clock::now();
    const auto own_pid = static_cast<std::uint32_t>(::getpid());
    std::uint64_t shortest_ns = waits::stuck_after_ns;
    for (const lf_task_view& task : scene_.tasks) {
      if (!task.is_target || task.id.pid == own_pid || (!lf_is_blocked(task.kernel_state) && !wait_of(task)))
        continue;
      look_.entries[entry_of(task)].is_victim = true;
      shortest_ns = std::min<std::uint64_t>(shortest_ns, task.off_cpu_ns);
    }
    for (std::size_t entry = 0; entry < views_.size(); ++entry) follow(entry);

    if (patience == Patience::until_stuck)
      std::this_thread::sleep_until(first_look +
                                    std::chrono::nanoseconds(waits::stuck_after_ns - shortest_ns));
    look_again(std::chrono::nanoseconds(Clock::now() - first_look).count());
    return std::move(look_);
  }

 private:
  struct Holders {
    std::vector<std::size_t> entries;
    std::shared_ptr<const waits::Suspects> suspects;
  };

  /// Null if no finder knows it, as for a task that is idle.
  const Wait* wait_of(const lf_task_view& task) {
    if (task.state != LF_SLEEPING || task.is_stopped || (task.kernel_state & LF_TASK_NOLOAD) != 0)
      return nullptr;
    const auto [known, is_new] = waits_.try_emplace(task.task);
    if (!is_new) return known->second.get();
    const std::vector<__u64> words = scene_.words_of(task);
    const Sleeper sleeper{task, scene_.activity_of(task), words};
    // A signal can end a wait for a lock or a FUSE server, but none of the others.
    for (const auto& finder :
         std::span(finders_).first(lf_is_blocked(task.kernel_state) ? finders_.size() : 3)) {
      if (auto wait = finder->find(sleeper))
        return (known->second = std::make_unique<Wait>(std::move(*wait))).get();
    }
    return nullptr;
  }

  waits::Task name_of(const lf_task_view& task) {
    return describe(waits::TaskId::of(task.id), scene_.kernel);
  }

  /// For a task with no stack.
  void name_operation(std::size_t entry) {
    waits::Link& link = look_.entries[entry].link;
    if (link.stack.empty()) link.operation = report::operation_of(views_[entry]->stack.activity, {});
  }

  void add_user_stack(std::size_t entry) {
    constexpr std::size_t most_user_stacks = 1000;
    waits::Link& link = look_.entries[entry].link;
    if (link.state == waits::State::running || !link.user_stack.empty() || user_stacks_++ >= most_user_stacks)
      return;
    const std::uint32_t stack = scene_.kernel.unwind(scene_.viewer.user_context(*views_[entry]));
    link.user_stack = scene_.kernel.user_stack(stack);
    link.user_function = scene_.kernel.user_function(stack);
  }

  std::size_t entry_of(const lf_task_view& task) {
    const auto [known, is_new] = entries_.try_emplace(task.task, views_.size());
    if (!is_new) return known->second;
    views_.push_back(&task);
    waits::Link link{scene_.activity_of(task), name_of(task), static_cast<waits::State>(task.state)};

    if (task.off_cpu_ns != 0) link.off_cpu_ns = task.off_cpu_ns;
    link.is_stopped = task.is_stopped != 0;
    look_.entries.push_back({std::move(link)});
    if (task.state != LF_RUNNING) name_operation(known->second);
    return known->second;
  }

  /// Of several, one that is blocked in turn is the likeliest to matter, and then the one that has been away
  /// longest.
  Holders named_holders(const std::vector<Address>& addresses) {
    Tasks tasks;
    for (const Address address : addresses) {
      if (const lf_task_view* task = scene_.task_at(address)) tasks.push_back(task);
    }
    const auto likeliest = std::ranges::max_element(tasks, {}, [&](const lf_task_view* task) {
      return std::pair(lf_is_blocked(task->kernel_state) || (tasks.size() > 1 && wait_of(*task)),
                       task->off_cpu_ns);
    });
    return likeliest != tasks.end() ? Holders{{entry_of(**likeliest)}} : Holders{};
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
    if (const lf_task_view* latest = scene_.task_at(clues.latest_holder);
        tasks.empty() && latest && waits_for_it(latest))
      tasks.push_back(latest);
    if (tasks.empty() && clues.needs_blocked_task) return {};

    waits::Suspects suspects{.count = tasks.size(), .holders = clues.holders};
    Holders holders;
    for (const lf_task_view* task : std::span(tasks).first(std::min(tasks.size(), most_listed))) {
      suspects.tasks.push_back(name_of(*task));
      if (holders.entries.empty() || suspects.fit_the_count()) holders.entries.push_back(entry_of(*task));
    }
    holders.suspects = std::make_shared<const waits::Suspects>(std::move(suspects));
    return holders;
  }

  void follow(std::size_t index) {
    const Wait* wait = wait_of(*views_[index]);
    if (!wait) return;
    if (wait->clues && !suspected_.contains(wait->clues->held))
      suspected_[wait->clues->held] = suspected_holders(*wait->clues);
    const Holders holders = wait->clues ? suspected_[wait->clues->held] : named_holders(wait->holders);

    waits::Look::Entry& entry = look_.entries[index];
    entry.next = holders.entries;
    entry.evidence = wait->clues ? LF_BY_STACK : LF_BY_OWNER;
    entry.link.suspects = holders.suspects;
    const bool is_users_lock = wait->what.lock && wait->what.lock->is_in_user_space();
    // The registers of a task that runs may be from an earlier call, unless it is known to be in the kernel.
    if (wait->what.lock && !is_users_lock && !wait->holders.empty() && !entry.next.empty())
      name_operation(entry.next.front());
    if (is_users_lock && !entry.next.empty()) add_user_stack(entry.next.front());
    if (wait->what.lock) return entry.link.wait_for(*wait->what.lock, wait->reads);
    entry.link.waits_for = wait->what;
    entry.link.cause = wait->cause;
    entry.link.cause_object = wait->cause_object;
  }

  void look_again(std::uint64_t elapsed_ns) {
    for (std::size_t index = 0; index < views_.size(); ++index) {
      waits::Look::Entry& entry = look_.entries[index];
      const bool has_stayed = scene_.viewer.is_still_asleep(*views_[index]);
      if (!has_stayed) entry.next.clear();
      if (has_stayed && entry.link.off_cpu_ns) *entry.link.off_cpu_ns += elapsed_ns;
      if (!entry.is_victim || (has_stayed && views_[index]->off_cpu_ns + elapsed_ns >= waits::stuck_after_ns))
        continue;
      entry.is_victim = false;
      ++look_.brief_waits;
    }
  }

  Scene& scene_;
  const std::array<std::unique_ptr<Finder>, 9> finders_{
      unreported_finder(scene_), locks_finder(scene_),   fuse_finder(scene_),
      lookup_finder(scene_),     journal_finder(scene_), work_finder(scene_),
      rcu_finder(scene_),        vfork_finder(scene_),   storage_finder(scene_)};
  StackSearch stacks_{scene_};
  std::unordered_map<Address, std::unique_ptr<Wait>> waits_;  ///< By task, as is the next.
  std::unordered_map<Address, std::size_t> entries_;
  std::unordered_map<Address, Holders> suspected_;  ///< By what they hold.
  Tasks views_;                                     ///< One for each entry.
  waits::Look look_;
  std::size_t user_stacks_ = 0;
};

}  // namespace

void require_addresses(const LiveMachine& machine) {
  if (!machine.functions().empty()) return;
  throw Error(ErrorKind::privilege, "the kernel hides its addresses, so no wait can be told from another",
              "that takes CAP_SYSLOG, and kernel.kptr_restrict below 2");
}

waits::Look look_at(Scene& scene, Patience patience) { return Looker(scene).look(patience); }

}  // namespace lockfilter::why
