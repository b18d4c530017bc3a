#include "stalls/model/locks.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "kallsyms/lock_classes.hpp"
#include "stalls/model/chains.hpp"

namespace lockfilter::stalls {
namespace {

/// Locks come and go with their objects, so only this many, and as many before them, are remembered.
constexpr std::size_t max_addresses = 1 << 15, max_generations = 64;
constexpr std::uint64_t between_searches_ns = 1'000'000'000;

constexpr std::array<std::pair<std::string_view, LockKind>, 5> realtime_lock_functions{{
    {"rt_spin_", LockKind::spinlock},
    {"rt_read_", LockKind::rwlock},
    {"rt_write_", LockKind::rwlock},
    {"rt_mutex_lock", LockKind::rt_mutex},
    {"mutex_lock", LockKind::mutex},
}};

bool is_same(const ObjectPtr& one, const ObjectPtr& other) {
  const auto key = [](const kernel::LockObject& object) {
    return std::tie(object.lock_class, object.identity, object.is_idle);
  };
  return one == other || (one && other && key(*one) == key(*other));
}

}  // namespace

Locks::Generations& Locks::generations_at(Address lock) {
  if (const auto known = recent_.find(lock); known != recent_.end()) return known->second;
  auto older = older_.extract(lock);
  if (recent_.size() >= max_addresses) older_ = std::exchange(recent_, {});
  return recent_[lock] = older ? std::move(older.mapped()) : Generations(1);
}

Locks::Description Locks::caller_and_kind(std::span<const __u64> frames) const {
  const kallsyms::Functions& functions = kernel_.functions();
  const auto is_waiting_code = [&](Address frame) { return functions.is_waiting_code(frame); };
  // Before those of the lock come the tracepoint's own.
  const auto first = std::ranges::find_if(frames, is_waiting_code);
  const auto caller = std::find_if_not(first, frames.end(), is_waiting_code);

  Description description{caller != frames.end() ? *caller : 0};
  for (const auto& [prefix, kind] : realtime_lock_functions) {
    if (kernel_.is_realtime() && !description.kind && functions.mentions({first, caller}, prefix))
      description.kind = kind;
  }
  return description;
}

ObjectPtr Locks::object_in(const lf_waiter_stack& waiter_sample, const Description& seen,
                           const ObjectPtr& before) {
  const TaskId waiter = TaskId::of(waiter_sample.waiter);
  return kernel_.object_around(
      {waiter_sample.address != 0 ? waiter_sample.address : waiter_sample.lock.address,
       kind_of(waiter_sample.lock, seen),
       std::span(waiter_sample.bytes, waiter_sample.has_bytes != 0 ? sizeof waiter_sample.bytes : 0),
       kernel_.functions().name_at(seen.caller),
       waiter.process_comm[0] != 0 ? formatted("{}[{}]", waiter.process_comm.data(), waiter.pid) : ""},
      before);
}

void Locks::describe(const lf_waiter_stack& waiter_sample) {
  const Address address = waiter_sample.lock.address;
  Generations& generations = generations_at(address);
  Description& latest = generations.back();
  const bool has_stack = waiter_sample.stack.depth != 0;
  Description seen = has_stack ? caller_and_kind(addresses_in(waiter_sample.stack))
                               : Description{.caller = latest.caller, .kind = latest.kind};
  const bool is_first = latest.searched_at == 0 && !latest.object;

  const bool searches = waiter_sample.lock.lock_class != LF_NO_CLASS &&
                        (is_first || latest.is_idle() ||
                         (latest.object ? waiter_sample.may_be_new != 0
                                        : waiter_sample.time - latest.searched_at > between_searches_ns));
  seen.object = searches ? object_in(waiter_sample, seen, latest.object) : latest.object;
  seen.searched_at = searches ? std::max<std::uint64_t>(waiter_sample.time, 1) : latest.searched_at;
  const bool is_known_object = seen.object && is_same(seen.object, latest.object);
  if (!lf_may_be_static_address(address) && !is_known_object && waiter_sample.lock.lock_class < LF_CLASSES)
    seen.slab_cache = kernel_.slab_cache_at(address);

  // No cache at all may only mean that the object was freed before we looked.
  const bool is_in_other_cache =
      !seen.slab_cache.empty() && !latest.slab_cache.empty() && seen.slab_cache != latest.slab_cache;
  if (is_in_other_cache ||
      (!is_first && waiter_sample.may_be_new != 0 && !is_same(seen.object, latest.object))) {
    if (!has_stack) seen.caller = 0;
    seen.generation = latest.generation + 1;
    seen.since = waiter_sample.time;
    if (generations.size() == max_generations) generations.erase(generations.begin());
    generations.push_back(std::move(seen));
    return;
  }
  if (latest.caller == 0) latest.caller = seen.caller;
  if (!seen.slab_cache.empty()) latest.slab_cache = std::move(seen.slab_cache);
  if (!latest.kind) latest.kind = seen.kind;
  latest.object = std::move(seen.object);
  latest.searched_at = seen.searched_at;
}

const Locks::Description& Locks::description_of(Address lock, std::uint64_t time) const {
  static const Description none;
  for (const auto* known : {&recent_, &older_}) {
    const auto found = known->find(lock);
    if (found == known->end()) continue;
    const auto later = std::ranges::upper_bound(found->second, time, {}, &Description::since);
    return later != found->second.begin() ? later[-1] : none;
  }
  return none;
}

LockKind Locks::kind_of(const lf_lock_id& lock, const Description& description) const {
  const bool is_rwlock = description.kind == LockKind::rwlock;
  if (lock.lock_class == LF_RWSEM_WRITE && is_rwlock) return LockKind::rwlock;
  if (lock.lock_class == LF_RT_MUTEX && kernel_.is_realtime())
    return is_rwlock ? LockKind::mutex : description.kind.value_or(LockKind::mutex);
  return kallsyms::kind_of(static_cast<lf_class>(lock.lock_class), kernel_.is_realtime());
}

LockId Locks::id_of(const lf_lock_id& lock, std::uint64_t time) const {
  if (lock.process != 0) return {lock.address, LockKind::rwsem, lock.process};
  const Description& description = description_of(lock.address, time);
  return {lock.address, kind_of(lock, description), 0, description.generation};
}

}  // namespace lockfilter::stalls
