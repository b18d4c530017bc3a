#include "waits/locks.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "kallsyms/lock_classes.hpp"

namespace lockfilter::waits {
namespace {

/// Locks come and go with their objects, so only this many, and as many before them, are remembered.
constexpr std::size_t most_descriptions = 1 << 15;

constexpr std::array<std::pair<std::string_view, LockKind>, 5> realtime_lock_functions{{
    {"rt_spin_", LockKind::spinlock},
    {"rt_read_", LockKind::rwlock},
    {"rt_write_", LockKind::rwlock},
    {"rt_mutex_lock", LockKind::rt_mutex},
    {"mutex_lock", LockKind::mutex},
}};

}  // namespace

void Locks::describe(Address lock, std::span<const __u64> frames) {
  const kallsyms::Functions& functions = kernel_.functions();
  const auto is_waiting_code = [&](Address frame) { return functions.is_waiting_code(frame); };
  // Before those of the lock come the tracepoint's own.
  const auto first = std::ranges::find_if(frames, is_waiting_code);
  const auto caller = std::find_if_not(first, frames.end(), is_waiting_code);

  Description description = description_of(lock);
  std::string slab_cache = lf_is_static_address(lock) ? "" : kernel_.slab_cache_at(lock);
  // No cache at all may only mean that the object was freed before we looked.
  if (!slab_cache.empty() && !description.slab_cache.empty() && slab_cache != description.slab_cache)
    description = {.generation = description.generation + 1};
  if (!slab_cache.empty()) description.slab_cache = std::move(slab_cache);
  if (description.caller == 0 && caller != frames.end()) description.caller = *caller;
  for (const auto& [prefix, kind] : realtime_lock_functions) {
    if (kernel_.is_realtime() && !description.kind && functions.mentions({first, caller}, prefix))
      description.kind = kind;
  }
  if (recent_.size() >= most_descriptions) older_ = std::exchange(recent_, {});
  recent_[lock] = std::move(description);
}

const Locks::Description& Locks::description_of(Address lock) const {
  static const Description none;
  for (const auto* known : {&recent_, &older_}) {
    if (const auto found = known->find(lock); found != known->end()) return found->second;
  }
  return none;
}

LockId Locks::id_of(const lf_lock_id& lock) const {
  LockId id{lock.address, kallsyms::kind_of(static_cast<lf_class>(lock.lock_class), kernel_.is_realtime()),
            lock.process};
  if (lock.process != 0) return id;
  const Description& description = description_of(lock.address);
  id.generation = description.generation;
  const bool is_rwlock = description.kind == LockKind::rwlock;
  if (lock.lock_class == LF_RWSEM_WRITE && is_rwlock) id.kind = LockKind::rwlock;
  if (lock.lock_class == LF_RT_MUTEX && kernel_.is_realtime())
    id.kind = is_rwlock ? LockKind::mutex : description.kind.value_or(LockKind::mutex);
  return id;
}

}  // namespace lockfilter::waits
