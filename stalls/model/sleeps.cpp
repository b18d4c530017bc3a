#include "stalls/model/sleeps.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "base/endpoints.hpp"

namespace lockfilter::stalls {
namespace {

using Meaning = UserWait::Meaning;

const WaitsFor condition{"condition", "", "a condition", "holds up the waiter"};

bool is_inet(const lf_channel& channel) { return channel.family == LF_INET || channel.family == LF_INET6; }

bool is_within_machine(const lf_channel& channel) {
  const auto& [own, peer] = channel.addresses;
  return !is_inet(channel) || std::ranges::equal(own, peer) || peer_of(channel).starts_with("127.");
}

/// The sleeper's end, if it has polled several files and a write of its waker's has made one readable.
lf_channel other_end_of(lf_channel channel) {
  if (!channel.writes) return {};
  channel.writes = 0;
  if (channel.end == LF_CONNECTING_END || channel.end == LF_ACCEPTED_END)
    channel.end = channel.end == LF_ACCEPTED_END ? LF_CONNECTING_END : LF_ACCEPTED_END;
  else
    return {};  // Event loops wake one another so.
  std::swap(channel.own_port, channel.peer_port);
  if (is_inet(channel)) std::swap(channel.addresses.own, channel.addresses.peer);
  return channel;
}

void add_channel(SleepKind& kind, const lf_channel& channel, const WakerFacts* waker) {
  const bool is_pipe = channel.end == LF_END_OF_PIPE, is_local = waker || is_within_machine(channel);
  const std::string peer = peer_of(channel), place = printable(peer);
  const std::string noun = is_pipe ? "pipe" : "socket", role = "has the other end of the " + noun;
  if (channel.end == LF_LISTENER || (channel.end == LF_ACCEPTED_END && !channel.writes)) {
    kind.idleness = Idleness::idle;
    kind.awaits_request = true;
    kind.cause_object = peer;
    if (channel.end != LF_LISTENER)
      kind.what = {is_local ? "peer" : "network", peer, "a request", "is its client"};
    return;
  }
  kind.cause = is_pipe ? Cause::pipe : is_local ? Cause::peer : Cause::network;
  kind.cause_object = peer;
  kind.is_followed = true;
  kind.what = {is_local ? "peer" : "network", peer, "", role};
  if (channel.writes) {
    kind.what->text = formatted("room in a {}{}{}", noun, place.empty() ? "" : " to ", place);
  } else if (channel.end == LF_CONNECTING_END) {
    kind.what->text = "an answer from " + place;
    kind.what->role = "serves " + place;
    kind.may_await_news = true;
  } else {
    kind.what->text = "data from a " + noun;
    // Nothing tells a worker that awaits orders from a client, but a child is mostly started as a helper.
    if (!waker || !waker->is_child) kind.idleness = Idleness::unknown;
    kind.may_await_news = true;
  }
}

void add_user_wait(SleepKind& kind, const TaskId& task) {
  const UserWait& wait = *kind.user_wait;
  kind.is_followed = wait.meaning != Meaning::idle && wait.meaning != Meaning::timer;
  if (wait.meaning == Meaning::timer) kind.cause = Cause::timer;
  kind.awaits_request = wait.meaning == Meaning::idle;
  if (!kind.is_followed || wait.meaning == Meaning::other_threads) kind.idleness = Idleness::idle;
  if (wait.meaning == Meaning::lock_or_idle) kind.idleness = Idleness::likely_idle;
  if (wait.meaning == Meaning::future || wait.meaning == Meaning::lock_or_idle) kind.what = condition;
  if (wait.meaning == Meaning::stall) kind.what = {"condition", "", "a lock", "holds that lock"};
  kind.may_await_news = wait.meaning == Meaning::future;
  if (wait.meaning == Meaning::other_threads)
    kind.what = {"condition", "", "the other threads to stop", "keeps the JVM from a safepoint"};
  if (!wait.lock_class.empty()) kind.what = WaitsFor::of(runtime_lock(wait.lock_class, task));
}

SleepKind kind_of_blocked_sleep(const Activity& activity) {
  SleepKind kind{.cause = activity.cause, .cause_object = activity.cause_object};
  kind.is_blocked = true;
  // Whoever completes an I/O or frees a page has held nobody up.
  kind.is_followed = !activity.awaits_log_write() &&
                     (kind.cause == Cause::journal || kind.cause == Cause::fuse ||
                      kind.cause == Cause::work || kind.cause == Cause::child || kind.cause == Cause::lock);
  if (kind.cause == Cause::journal) kind.what = WaitsFor::journal_of(kind.cause_object, activity);
  if (kind.cause == Cause::fuse) kind.what = WaitsFor::fuse_server_of(kind.cause_object);
  if (kind.cause == Cause::work) kind.what = {"work", "", "a work item", "runs that work item"};
  return kind;
}

bool is_any_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, word) > 0;
}

}  // namespace

std::string server_of(const lf_channel& channel) {
  if (channel.end != LF_CONNECTING_END && channel.end != LF_ACCEPTED_END) return {};
  const bool is_ours = channel.end == LF_ACCEPTED_END;
  if (is_inet(channel))
    return endpoint_text(channel.family, is_ours ? channel.addresses.own : channel.addresses.peer,
                         is_ours ? channel.own_port : channel.peer_port);
  const std::string rest(channel.path + 1, ::strnlen(channel.path + 1, sizeof channel.path - 1));
  return (channel.path[0] != 0 ? channel.path[0] : '@') + rest;
}

std::string peer_of(const lf_channel& channel) {
  if (channel.end == LF_CONNECTING_END) return server_of(channel);
  return channel.end == LF_ACCEPTED_END && is_inet(channel)
             ? endpoint_text(channel.family, channel.addresses.peer, 0)
             : "";
}

SleepKind SleepKind::as_condition() const {
  SleepKind kind = *this;
  kind.what = condition;
  return kind;
}

bool SleepKind::may_lead_out_of_process() const {
  return is(Meaning::polled_lock) ||
         (what && (what->kind == "peer" || what->text.starts_with("postgres::lock")));
}

void SleepKind::describe(Link& link) const {
  if (lock()) return link.wait_for(*lock(), false);
  link.waits_for = what;
  if (link.state != State::sleeping || !link.limit.file.empty()) return;
  link.cause = cause;
  link.cause_object = cause_object;
}

std::string SleepKind::key() const {
  return formatted("{} {} {} {} {} {} {} {}{}{}", is_blocked, name_of(cause), static_cast<int>(idleness),
                   is_followed, awaits_request, std::bit_cast<std::uintptr_t>(user_wait),
                   lock() ? lock()->id.address : 0, what ? what->text : "", '\0', cause_object);
}

SleepKind kind_of_sleep(const Activity& activity, std::uint32_t kernel_state, const TaskId& task,
                        const lf_channel& channel, const WakerFacts* waker) {
  SleepKind kind{.cause = activity.cause, .cause_object = activity.cause_object};
  const std::string& call = activity.operation.name;
  const bool polls = has_any_of(call, std::array<std::string_view, 2>{"poll", "select"});
  const bool is_ordinary = kind.cause == Cause::pipe || kind.cause == Cause::peer ||
                           kind.cause == Cause::network || kind.cause == Cause::other;
  if (lf_is_blocked(kernel_state) || kind.cause == Cause::fuse || kind.cause == Cause::lock)
    return kind_of_blocked_sleep(activity);
  if ((kernel_state & (LF_TASK_STOPPED | LF_TASK_TRACED | LF_TASK_FROZEN)) != 0) return kind;

  kind.user_wait = user_wait_of(activity);
  const lf_channel used =
      channel.end == LF_NO_CHANNEL && polls && waker ? other_end_of(waker->channel) : channel;
  if (kind.user_wait) {
    add_user_wait(kind, task);
  } else if (used.end != LF_NO_CHANNEL && is_ordinary) {
    add_channel(kind, used, waker);
  } else if (kind.cause == Cause::child || (call == "futex" && waker && waker->is_exiting)) {
    kind.what = {"child", "", kind.cause == Cause::child ? "its child" : "a thread to exit",
                 "has yet to exit"};
    kind.cause = Cause::child;
    kind.is_followed = true;
    if (!waker) kind.idleness = Idleness::unknown;
  } else if (kind.cause == Cause::timer || (kernel_state & LF_TASK_NOLOAD) != 0 ||
             is_any_of(call, {"accept", "accept4", "pause", "rt_sigsuspend", "rt_sigtimedwait"})) {
    kind.idleness = Idleness::idle;
  } else if (is_ordinary && (polls || kind.cause == Cause::other)) {
    if (call == "futex") kind.what = condition;
    if (polls) kind.what = {"condition", "", "an event", "holds up the waiter"};
    kind.idleness = Idleness::likely_idle;
    kind.is_followed = true;
  } else {
    kind.is_followed = is_ordinary;
    if (is_ordinary) kind.idleness = Idleness::unknown;
  }
  // It only passes input on, as from a terminal.
  if (waker && waker->is_kernel_thread) kind.is_followed = false;
  return kind;
}

}  // namespace lockfilter::stalls
