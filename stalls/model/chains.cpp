#include "stalls/model/chains.hpp"

#include <algorithm>
#include <cstring>

namespace lockfilter::stalls {

TaskId TaskId::of(const lf_task_id& task) {
  TaskId id{task.pid, task.tid, task.cgroup};
  std::copy_n(task.comm, ::strnlen(task.comm, id.comm.size() - 1), id.comm.begin());
  std::copy_n(task.process_comm, ::strnlen(task.process_comm, id.comm.size() - 1), id.process_comm.begin());
  id.process_started = task.process_started;
  id.started = task.started;
  return id;
}

Task describe(const TaskId& id, KernelFacts& kernel, std::uint64_t started) {
  Task task{id.comm.data(), id.pid, id.tid, id.cgroup, kernel.cgroup_path(id.cgroup)};
  task.container = kernel.container_of(task.cgroup);
  task.process_comm = id.process_comm.data();
  task.is_short_lived = id.process_started > started;
  task.started = id.started;
  task.process_started = id.process_started;
  task.one_of_threads = id.one_of_threads;
  return task;
}

std::string name_of(const NamedLock& lock) {
  const bool needs_object =
      lock.object && !lock.object->name.empty() && lock.is_anonymous() && lock.object->exact_name.empty();
  return needs_object ? formatted("{} of {}", lock.label(), printable(lock.object->name)) : lock.label();
}

WaitsFor WaitsFor::of(const NamedLock& lock) {
  const std::string name = name_of(lock);
  return {std::string(to_string(lock.kind())), lock.object ? lock.object->name : "", name, "holds " + name,
          lock};
}

WaitsFor WaitsFor::journal_of(const std::string& device, const Activity& waiter) {
  const std::string text = device.empty() ? "the journal" : "the journal of " + printable(device);
  const std::string_view role = waiter.sleeps_in({"_updates", "commit_transaction"}) ? "has a handle on "
                                : waiter.sleeps_in({"reserve_", "grant_head_wait", "wait_for_space"})
                                    ? "frees space in "
                                    : "commits ";
  return {"journal", device, text, formatted("{}{}", role, text)};
}

WaitsFor WaitsFor::fuse_server_of(const std::string& mount) {
  const std::string name = mount.empty() ? "a file system" : printable(mount);
  return {"fuse", mount, "the FUSE server of " + name, "serves " + name};
}

bool is_freeze_lock(const NamedLock& lock) {
  return lock.object && lock.object->lock_class.starts_with("super_block::s_writers");
}

std::string Link::awaited_class() const {
  if (!waits_for) return "sleep";
  if (!waits_for->lock) return waits_for->kind;
  const NamedLock& lock = *waits_for->lock;
  if (lock.id.process != 0) return "mmap_lock";
  // What follows a variable's name is an index, an offset or a CPU.
  if (!lock.static_name.empty()) return lock.static_name.substr(0, lock.static_name.find_first_of("[+@ "));
  return lock.object ? lock.object->lock_class : waits_for->kind;
}

void Link::wait_for(const NamedLock& lock, bool to_read) {
  reads = to_read;
  waits_for = WaitsFor::of(lock);
  if (state == State::preempted || state == State::throttled) return;
  const bool is_frozen = reads && is_freeze_lock(lock);
  cause = is_frozen ? Cause::frozen : Cause::lock;
  cause_object = is_frozen ? lock.object->name : lock.label();
  limit = {};
}

const User* Link::main_user() const {
  constexpr unsigned least_percent = 25;
  if (users.empty() || users.front().percent < least_percent) return nullptr;
  const User& first = users.front();
  const bool is_own =
      first.pid == task.pid || (first.comm == task.comm && first.cgroup == task.cgroup && !first.pid);
  return is_own ? nullptr : &first;
}

void Link::wait_without_holder(Cause why) {
  cause = why;
  if (why != Cause::disk || !awaited_lock()) return;
  const ObjectPtr& object = awaited_lock()->object;
  cause_object = object ? object->device : "";
  waits_for->device_text = cause_object.empty() ? "a disk" : "the disk " + printable(cause_object);
}

bool Chain::has_guess() const {
  // The link that closes a cycle is known only by the suspects of the last.
  return (is_cycle() && links.back().suspects) ||
         std::ranges::any_of(std::span(links).subspan(1),
                             [](const Link& link) { return link.evidence == LF_BY_STACK; });
}

const Link& Chain::cause() const {
  // What a file server does in its own code says little, unless it is stuck in turn.
  const bool ends_in_server =
      links.size() > 1 && links.end()[-2].cause == Cause::fuse && !links.back().waits_for;
  return ends_in_server ? links.end()[-2] : links.back();
}

Chain Chain::from_holder() const {
  Chain rest = *this;
  rest.links.erase(rest.links.begin());
  if (cycle_length >= links.size() + omitted_links || rest.links.empty()) rest.links.push_back(links.front());
  return rest;
}

}  // namespace lockfilter::stalls
