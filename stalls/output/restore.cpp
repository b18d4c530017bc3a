#include "stalls/output/restore.hpp"

#include <algorithm>

namespace lockfilter::stalls {
namespace {

std::string key_of(const Link& holder) {
  return formatted("{} {}{}{}{}{}", holder.task.pid, holder.task.tid, name_of(holder.evidence),
                   holder.operation.name, name_of(holder.cause), holder.cause_object);
}

/// Takes the chains that begin at one lock or one sleep. One chain may stand for several of its holders,
/// which differ in their stacks.
class LockChains {
 public:
  explicit LockChains(LockBlame& lock) : LockChains(lock.holders, lock.chains) {
    lock_ = &lock;
    unexplained_ns_ = lock.unknown_ns;
  }

  LockChains(std::vector<Holder>& holders, std::vector<Chain>& chains) : chains_(chains) {
    for (Holder& holder : holders) holders_.emplace(key_of(holder), std::pair(&holder, holder.blamed_ns));
  }

  /// Returns false if it is not one of those.
  bool take(const Chain& chain) {
    if (!(chain.holder() ? add_to_holders(chain) : lock_ && add_without_holder(chain))) return false;
    chains_.push_back(chain);
    return true;
  }

 private:
  bool add_to_holders(const Chain& chain) {
    Chain path = chain.from_holder();
    auto [holder, end] = holders_.equal_range(key_of(path.links.front()));
    const bool is_known = holder != end;
    for (std::uint64_t left = chain.wait_ns; holder != end && left > 0; left -= path.wait_ns) {
      auto& [each, unfollowed_ns] = holder->second;
      path.wait_ns = std::min(left, unfollowed_ns);
      unfollowed_ns -= path.wait_ns;
      if (path.links.size() > 1 || path.is_cycle()) each->chains.push_back(path);
      if (unfollowed_ns == 0) holder = holders_.erase(holder);
    }
    return is_known;
  }

  bool add_without_holder(const Chain& chain) {
    const Link& victim = chain.links.front();
    if (!victim.has_no_holder()) return victim.cause == Cause::frozen;
    const std::uint64_t wait_ns = std::min(chain.wait_ns, unexplained_ns_);
    unexplained_ns_ -= wait_ns;
    lock_->without_holder_ns[victim.cause] += wait_ns;
    return true;
  }

  std::vector<Chain>& chains_;
  LockBlame* lock_ = nullptr;
  std::uint64_t unexplained_ns_ = 0;
  /// Each with the part of its time that no chain has yet.
  std::multimap<std::string, std::pair<Holder*, std::uint64_t>> holders_;
};

}  // namespace

LockNames LockNames::of(const NamedLock& lock) {
  return {lock.text(), lock.label(), lock.object ? lock.object->lock_class : "",
          lock.object ? lock.object->name : ""};
}

NamedLock LockNames::lock(LockKind kind, Address address) const {
  constexpr std::string_view of_process = "mmap_lock@";
  NamedLock lock{{address != 0 ? address : address_in(name), kind}};
  if (name.starts_with(of_process))
    lock.id.process = parse_unsigned(name.substr(of_process.size())).value_or(0);
  const bool is_by_address =
      name.starts_with("0x") || name.starts_with("pthread(") || kind == LockKind::runtime;
  if (lock.id.process == 0 && !is_by_address) lock.static_name = name;
  if (lock_class.empty() && object.empty() && !lock.is_in_user_space()) return lock;
  lock.object = std::make_shared<const kernel::LockObject>(
      kernel::LockObject{.lock_class = lock_class,
                         .name = object,
                         .exact_name = label != lock_class ? label : "",
                         .name_by_address = is_by_address ? name : ""});
  return lock;
}

Address address_in(std::string_view text) {
  return text.starts_with("0x") ? parse_unsigned(text.substr(2, text.find(' ') - 2), 16).value_or(0) : 0;
}

void restore_identity(Task& task, std::optional<std::uint32_t> tid) {
  task.tid = tid.value_or(0);
  task.one_of_threads = tid ? 0 : Task::uncounted_threads;
  task.process_comm = task.comm;
  // All tasks outside our PID namespace have the number 0.
  task.started = task.process_started = task.pid != 0 ? task.pid : std::hash<std::string>()(task.comm);
}

void restore_words(Chain& chain, const Limit& limit) {
  for (Link& link : chain.links) {
    if (&link == &chain.cause()) link.limit = {link.cause_object, limit.file, limit.value};
    if (!link.waits_for) continue;
    WaitsFor& what = *link.waits_for;
    if (what.text.empty())
      what.text = formatted("the {}{}{}", what.kind, what.object.empty() ? "" : " ", what.object);
    if (link.cause == Cause::disk && what.kind != "disk")
      what.device_text = link.cause_object.empty() ? "a disk" : "the disk " + link.cause_object;
    if (what.role.empty() && &link != &chain.links.back()) what.role = "holds up " + what.text;
  }
}

void restore_chains(Report& report, std::vector<Chain> chains) {
  std::multimap<std::string, LockChains> locks;
  for (LockBlame& lock : report.locks) locks.emplace(lock.lock.text(), lock);
  const auto place_of = [](const Link& sleep) { return formatted("{} {}", sleep.task.tid, sleep.key()); };
  for (std::size_t i = 0; report.times && i < report.times->sleeps.size(); ++i) {
    Sleep& sleep = report.times->sleeps[i];
    if (sleep.is_idle == false) locks.emplace(place_of(sleep), LockChains(sleep.wakers, sleep.chains));
  }
  for (Chain& chain : chains) {
    const NamedLock* awaited = chain.links.front().awaited_lock();
    // Locks that had one address in turn have one name.
    const auto [first, end] = locks.equal_range(awaited ? awaited->text() : place_of(chain.links.front()));
    if (std::none_of(first, end, [&](auto& lock) { return lock.second.take(chain); }))
      report.stuck.push_back(Stuck::behind(std::move(chain)));
  }
}

void restore_root_evidence(Report& report) {
  Incident& incident = report.incident;
  const bool says_so = incident.summary.find("probably ") != std::string::npos;
  const Chain* chain = report.chain_to_root();
  if (!says_so && (!chain || !chain->has_guess())) return;
  incident.root_evidence = LF_BY_STACK;
  if (!says_so) incident.summary.insert(0, "probably ");
}

}  // namespace lockfilter::stalls
