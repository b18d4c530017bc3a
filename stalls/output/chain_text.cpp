#include "stalls/output/chain_text.hpp"

#include <algorithm>
#include <map>

#include "stalls/output/remedies.hpp"

namespace lockfilter::stalls {
namespace {

std::string short_name(const Task& task) { return formatted("{}[{}]", printable(task.comm), task.pid); }

std::string with(std::string_view word, const std::string& object) {
  return object.empty() ? "" : formatted("{}{}", word, printable(object));
}

std::string threads_of(const Task& process) {
  return process.one_of_threads == Task::uncounted_threads ? "threads"
                                                           : formatted("{} threads", process.one_of_threads);
}

std::string innermost_function(const Link& link) {
  const std::vector<std::string_view> functions = link.functions();
  const auto telling = std::ranges::find_if_not(functions, report::is_scheduler);
  return telling != functions.end() ? std::string(telling->substr(0, telling->find('.'))) : "";
}

/// "cpu.max (20000 100000) of the cgroup /pod"
std::string limit_text(const Limit& limit, std::string_view otherwise) {
  return formatted("{}{}{}", limit.file.empty() ? otherwise : limit.file,
                   limit.value.empty() ? "" : formatted(" ({})", limit.value),
                   with(" of the cgroup ", limit.cgroup));
}

/// "waits for the disk vda"
std::string plight_of(const Link& link) {
  const std::string& object = link.cause_object;
  if (link.is_stopped) return "is stopped";
  if (link.awaits_log_write())
    return formatted("waits for the disk{} to take the journal", with(" ", object));
  if (link.waits_for && link.cause != Cause::frozen && link.cause != Cause::io_limit &&
      link.state == State::sleeping) {
    // The disk matters more than the folio or the buffer on it.
    const std::string& text = link.waits_for->text;
    return formatted("waits for {}{}",
                     link.waits_for->device_text.empty() ? text : link.waits_for->device_text,
                     link.cause == Cause::owner_exited ? ", whose owner has exited"
                     : link.cause == Cause::forked     ? ", which was locked when its process forked"
                                                       : "");
  }
  switch (link.cause) {
    case Cause::cpu: return "is busy on a CPU" + with(" in ", innermost_function(link));
    case Cause::idle: return "is idle" + with(", waiting for its client ", object);
    case Cause::no_cpu: return "waits for a CPU";
    case Cause::cpu_quota: return "is throttled by " + limit_text(link.limit, "cpu.max");
    case Cause::io_limit: return "is throttled by " + limit_text(link.limit, "a limit on I/O");
    case Cause::reclaim: return "reclaims memory";
    case Cause::cgroup_reclaim:
      return link.limit.file.empty() ? formatted("reclaims memory in {}",
                                                 object.empty() ? "a cgroup" : with("the cgroup ", object))
                                     : "reclaims memory to stay within " + limit_text(link.limit, "");
    case Cause::compaction: return "compacts memory";
    case Cause::dirty_throttle: return "waits for dirty pages to be written" + with(" to ", object);
    case Cause::page_fault: return "is in a page fault";
    case Cause::disk: return object.empty() ? "waits for a disk" : with("waits for the disk ", object);
    case Cause::journal: return "waits for the journal" + with(" of ", object);
    case Cause::frozen:
      return formatted("waits for {}, which is frozen", object.empty() ? "a file system" : printable(object));
    case Cause::fuse: return "waits for the FUSE server" + with(" of ", object);
    case Cause::network: return "waits for the network" + with(", for ", object);
    case Cause::peer: return "waits for a local peer";
    case Cause::pipe: return "waits for a pipe";
    case Cause::rcu: return "waits for an RCU grace period";
    case Cause::work: return "waits for a work item";
    case Cause::child: return "waits for a child";
    case Cause::timer: return "sleeps on a timer";
    case Cause::lock:
      return (link.state == State::running ? "spins for " : "waits for ") +
             (link.waits_for ? link.waits_for->text : "a lock");
    case Cause::owner_exited:
    case Cause::forked:
    case Cause::other: break;
  }
  return "sleeps" + with(" in ", innermost_function(link));
}

/// What a holder does to the file, the mount or the namespace that it holds a lock for. Empty if no word
/// fits.
std::string operators_words(const Link& link, const NamedLock& lock) {
  static const std::map<std::string_view, std::string_view> on_files{
      {"getdents64", "lists"},    {"read", "reads"},           {"pread64", "reads"},
      {"write", "writes to"},     {"writev", "writes to"},     {"pwrite64", "writes to"},
      {"ftruncate", "truncates"}, {"fsync", "syncs"},          {"fallocate", "allocates space for"},
      {"unlink", "deletes from"}, {"unlinkat", "deletes from"}};
  const auto& [call, detail] = link.operation;
  if (detail.starts_with("net:["))
    return formatted("tears down the network namespace {} under {}", printable(detail), name_of(lock));
  if (!lock.object || lock.object->name.empty()) return {};
  const std::string& lock_class = lock.object->lock_class;
  std::string_view verb;
  if (lock_class == "ovl_inode::lock" && link.passes_through({"ovl_copy_up"})) {
    verb = "copies up";
  } else if (lock_class == "super_block::s_umount") {
    if (call == "umount2" || call == "umount") verb = "unmounts";
    if (call == "sync" || call == "syncfs" || link.passes_through({"ovl_sync_fs"})) verb = "syncs";
  } else if ((lock_class.find("inode") != std::string::npos || lock_class.starts_with("address_space")) &&
             (detail.starts_with("FICLONE") || link.passes_through({"clone_file_range", "reflink_remap"}))) {
    verb = "reflinks";
  } else if (lock_class == "inode::i_rwsem" && link.evidence != LF_BY_STACK && on_files.contains(call)) {
    verb = on_files.at(call);
  }
  return verb.empty() ? "" : formatted("{} {}", verb, printable(lock.object->name));
}

/// What a link does to the one before it, which waits for `held`.
std::string deed_of(const Link& link, const WaitsFor& held) {
  const std::string doubt = link.evidence == LF_BY_STACK ? "probably " : "";
  std::string role = doubt + (held.role.empty() ? "holds up the waiter" : held.role);
  if (link.task.one_of_threads != 0 || link.cause == Cause::idle) return role;
  const std::string request = link.operation.name == "ioctl" && !link.operation.detail.empty()
                                  ? link.operation.detail
                                  : link.operation.text();
  if (!held.lock) return role + with(" in ", link.operation.detail.empty() ? "" : request);
  if (held.lock->id.kind == LockKind::runtime) return role + with(" in ", link.user_function);
  const std::string words = operators_words(link, *held.lock);
  return formatted(
      "{}{}",
      !words.empty() ? doubt + words
                     : role + with(" in ", held.lock->is_in_user_space() && !link.user_function.empty()
                                               ? link.user_function
                                               : request),
      link.last_of_readers > 0 ? formatted(", as the last of {} readers", link.last_of_readers) : "");
}

/// "; dd[12] (cgroup /batch) fills 97% of its queue"
std::string use_text(const Link& link) {
  const User* user = link.main_user();
  if (!user) return {};
  if (link.cause == Cause::no_cpu)
    return formatted("; {} has had {}% of that CPU", name_of(*user), user->percent);
  if (link.cause == Cause::dirty_throttle)
    return formatted("; {} has dirtied {}% of them{}", name_of(*user), user->percent,
                     with(", in ", user->file));
  return formatted("; {} fills {}% of the disk's queue{}", name_of(*user), user->percent,
                   with(", with ", user->file));
}

std::string cycle_text(const Chain& chain) {
  constexpr std::size_t max_told = 3;
  const std::span cycle = std::span(chain.links).last(std::min(chain.cycle_length, chain.links.size()));
  std::vector<std::string> waits;
  for (const Link& link : cycle.first(std::min(cycle.size(), max_told)))
    waits.push_back(formatted("{} {}", short_name(link.task), plight_of(link)));
  return formatted("{}{}, in which {}", chain.has_guess() ? "probably a deadlock" : "a deadlock",
                   chain.cycle_length > max_told ? formatted(" of {} tasks", chain.cycle_length) : "",
                   join(waits, ", and "));
}

}  // namespace

std::string plural(std::uint64_t count, std::string_view noun) {
  return formatted("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string heaviest(const std::map<std::string, std::uint64_t>& weights,
                     const std::function<std::string(std::string_view label, std::uint64_t weight)>& show) {
  constexpr std::size_t max_named = 3;
  std::multimap<std::uint64_t, std::string_view, std::greater<>> ranking;
  for (const auto& [label, weight] : weights) ranking.emplace(weight, label);
  std::vector<std::string> parts;
  for (const auto& [weight, label] : ranking) {
    if (parts.size() < max_named) parts.push_back(show ? show(label, weight) : std::string(label));
  }
  if (ranking.size() > parts.size()) parts.push_back(formatted("{} more", ranking.size() - parts.size()));
  return join(parts, ", ");
}

report::Part part_of(const Activity& activity, std::uint64_t weight) {
  const bool is_in_own_code =
      activity.operation.name.empty() && !activity.user_stack.empty() &&
      (activity.stack.empty() || report::is_scheduler(activity.stack.back().function));
  // glibc 2.41 makes blocking system calls in local functions, which have no names without its debug symbols.
  const auto is_unnamed_stub = [&](const std::string& frame) {
    return !activity.operation.name.empty() && frame.starts_with("libc.so.6+");
  };
  const auto first_user_frame = std::ranges::find_if_not(activity.user_stack, is_unnamed_stub);
  return {.operation = is_in_own_code ? "in its own code" : printable(activity.operation.text()),
          .cause = formatted("{}{}", name_of(activity.cause), with(" ", activity.cause_object)),
          .kernel = activity.functions(),
          .user = {first_user_frame, activity.user_stack.end()},
          .weight = weight};
}

report::Part part_of(const Link& link, std::uint64_t weight) {
  report::Part part = part_of(static_cast<const Activity&>(link), weight);
  if (link.is_unseen) return {.operation = "(not yet followed)", .weight = weight};
  if (link.cause == Cause::idle) part.cause = "idle" + with(", waiting for its client ", link.cause_object);
  if (link.task.one_of_threads != 0) part.cause = "one of its " + threads_of(link.task);
  if (link.is_stopped) part.cause = "stopped";
  if (link.waits_for && (link.cause == Cause::owner_exited || link.cause == Cause::forked))
    part.cause = formatted("{} {}", name_of(link.cause), link.waits_for->text);
  if (link.waits_for && link.cause == Cause::lock) part.cause = "lock " + link.waits_for->text;
  if (link.waits_for && link.cause == Cause::other) part.cause = "waits for " + link.waits_for->text;
  return part;
}

std::string name_of(const User& user) {
  const std::string place = !user.container.empty() ? printable(user.container)
                            : user.cgroup != "/"    ? with("cgroup ", user.cgroup)
                                                    : "";
  return formatted("{}{}{}", user.comm.empty() ? "some process" : printable(user.comm),
                   user.pid ? formatted("[{}]", *user.pid) : "",
                   place.empty() ? "" : formatted(" ({})", place));
}

std::vector<report::Branch> branches_by_user(const Link& link, std::uint64_t weight) {
  const std::string_view verb = link.cause == Cause::dirty_throttle ? "dirtied by" : "used by";
  std::vector<report::Branch> branches;
  std::uint64_t left = weight;
  for (const User& user : link.users) {
    branches.push_back(
        {formatted("{} {}{}", verb, name_of(user), with("  ", user.file)), weight / 100 * user.percent});
    left -= branches.back().weight;
  }
  if (left > 0) branches.push_back({formatted("{} others", verb), left});
  return branches;
}

std::string text_of(const Suspects& suspects) {
  constexpr std::size_t max_named = 4;
  const std::string count = suspects.holders ? " for " + plural(*suspects.holders, "holder") : "";
  if (suspects.count <= 1) return (suspects.count == 0 ? "no suspect" : "the only suspect") + count;
  std::vector<std::string> names;
  for (const Task& task : suspects.tasks) {
    if (names.size() < max_named) names.push_back(short_name(task));
  }
  if (suspects.count > names.size()) names.push_back(formatted("{} more", suspects.count - names.size()));
  return formatted("{} suspects{}: {}", suspects.count, count, join(names, ", "));
}

std::string cause_text(const Chain& chain) {
  if (chain.is_cycle()) return cycle_text(chain);
  const Link& root = chain.links.back();
  // A guess about the root itself is told with its deed.
  const std::string_view doubt =
      chain.has_guess() && (root.evidence != LF_BY_STACK || root.cause == Cause::frozen) ? "probably, " : "";
  if (root.cause == Cause::frozen && !root.cause_object.empty())
    return formatted("{}the file system at {} is frozen", doubt, printable(root.cause_object));

  const std::string name =
      formatted("{}{}", printable(root.task.comm),
                root.task.container.empty() ? "" : formatted(" ({})", printable(root.task.container)));
  const std::string ending =
      root.cause == Cause::lock && root.waits_for ? ", whose holder is not known" : use_text(root);
  if (chain.links.size() == 1) return formatted("{} {}{}", name, plight_of(root), ending);
  const Link& waiter = chain.links.end()[-2];
  if (root.task.one_of_threads != 0 && !root.is_stopped)
    return formatted("{}one of the {} of {} {}", doubt, threads_of(root.task), name,
                     deed_of(root, waiter.waits_for.value_or(WaitsFor{})));
  if (root.is_unseen)
    return formatted("{}{} {}", doubt, name, deed_of(root, waiter.waits_for.value_or(WaitsFor{})));
  // A lock's holder has its function in its deed.
  const bool tells_place = waiter.awaited_lock() || root.cause == Cause::idle || !has_named_function(root);
  return formatted("{}{} {}, and {}{}{}", doubt, name, deed_of(root, waiter.waits_for.value_or(WaitsFor{})),
                   plight_of(root), tells_place ? "" : with(", in ", root.user_function), ending);
}

std::string remedy_line(const Chain& chain) {
  const std::string remedy = remedy_for(chain);
  return remedy.empty() ? "" : formatted("try: {}\n", remedy);
}

}  // namespace lockfilter::stalls
