// What a sleep waits for if that is no lock of the kernel's and no mutex, and whether it may be idle.
#pragma once

#include "stalls/model/user_waits.hpp"

namespace lockfilter::stalls {

/// What has ended a sleep. A timer stands for any interrupt but the network's.
enum class Ending { unknown, task, timer, packet };
inline constexpr std::string_view ending_names[] = {"unknown", "task", "timer", "packet"};

enum class Idleness {
  idle,
  /// A thread that waits for work does so in its shallowest sleep. So each of the next two is a stall after
  /// all, if it lies deeper on the user stack than another and a task ends it.
  likely_idle,
  unknown,
  stalled,
};

struct SleepKind {
  std::optional<WaitsFor> what;  ///< Nothing if its cause says all.
  Cause cause = Cause::other;
  std::string cause_object;
  Idleness idleness = Idleness::stalled;
  bool is_followed = false;  ///< Whether the task that ends it has held it up.
  bool awaits_request = false;
  bool is_blocked = false;      ///< If it has not ended, its task is among those that are stuck.
  bool may_await_news = false;  ///< It is a stall only if the task at the other end is busy.
  const UserWait* user_wait = nullptr;

  const NamedLock* lock() const { return what && what->lock ? &*what->lock : nullptr; }
  /// Whether its task tries again when it times out, which is still one wait.
  bool is_retried() const { return lock() || is(UserWait::Meaning::polled_lock); }
  bool is(UserWait::Meaning meaning) const { return user_wait && user_wait->meaning == meaning; }
  /// Whether a snapshot can tell if it is for a lock.
  bool may_be_java_lock() const { return user_wait && user_wait->lock_class == "java::lock"; }
  /// Whether a snapshot can find a task in another process that it waits for.
  bool may_lead_out_of_process() const;
  /// The same if it has turned out to be for no lock.
  SleepKind as_condition() const;
  /// Tells a link what it waits for.
  void describe(Link& link) const;
  /// A text that is equal for equal kinds.
  std::string key() const;
};

using SleepKindPtr = std::shared_ptr<const SleepKind>;

/// What is known of the task that has ended a sleep.
struct WakerFacts {
  lf_channel channel{};
  bool is_child = false, is_kernel_thread = false, is_exiting = false;
};

/// `waker` is null unless a task has ended it.
SleepKind kind_of_sleep(const Activity& activity, std::uint32_t kernel_state, const TaskId& task,
                        const lf_channel& channel, const WakerFacts* waker);

/// "10.0.0.5:5432", or the path of a unix socket. Empty if that channel has no server.
std::string server_of(const lf_channel& channel);
/// The same for its other end, without the port that a client gets by chance.
std::string peer_of(const lf_channel& channel);

}  // namespace lockfilter::stalls
