#include "stalls/kinds/hotspot.hpp"

namespace lockfilter::stalls::snapshot {

HotSpot::HotSpot(TaskTable& table, const lf_task_view& some_thread)
    : table_(table), context_(table.kernel_reader.user_context(some_thread)), mm_(some_thread.mm) {
  enum Word { type, member, type_of_member, is_static, offset, address, words };
  constexpr std::size_t max_entries = 2000, max_threads = 100'000;
  const UserMemory& memory = table.machine.user_memory();
  const std::vector<Address> entries = memory.words(
      mm_, memory.word(mm_, table.kernel.variable_in(context_, "gHotSpotVMStructs")), max_entries * words);
  std::vector<Address> names;
  for (std::size_t at = 0; at + words <= entries.size() && entries[at + type] != 0; at += words)
    names.insert(names.end(), {entries[at + type], entries[at + member]});
  // The program never reads those names, so their pages may not be in its memory.
  const std::vector<std::string> texts = table.kernel.constants_in(context_, names);
  for (std::size_t i = 0; 2 * i + 1 < texts.size(); ++i) {
    const Address* entry = &entries[i * words];
    places_[formatted("{}::{}", texts[2 * i], texts[2 * i + 1])] =
        static_cast<int>(entry[is_static]) != 0 ? entry[address] : entry[offset];
  }

  const Address list = read(0, {"ThreadsSMRSupport::_java_thread_list"});
  const std::size_t count =
      std::min<std::size_t>(static_cast<std::uint32_t>(read(list, {"ThreadsList::_length"})), max_threads);
  for (const Address thread : memory.words(mm_, read(list, {"ThreadsList::_threads"}), count))
    threads_[read(read(thread, {"JavaThread::_osthread", "Thread::_osthread"}), {"OSThread::_thread_id"})] =
        thread;
}

Address HotSpot::read(Address object, std::initializer_list<const char*> members) const {
  for (const char* member : members) {
    if (const auto place = places_.find(member); place != places_.end())
      return table_.machine.user_memory().word(mm_, object + place->second);
  }
  return 0;
}

Tasks HotSpot::threads_that(const std::function<bool(Address thread)>& is_wanted) const {
  Tasks tasks;
  for (const lf_task_view& task : table_.tasks) {
    const auto thread = task.mm == mm_ ? threads_.find(task.own_tid) : threads_.end();
    if (thread != threads_.end() && is_wanted(thread->second)) tasks.push_back(&task);
  }
  return tasks;
}

std::vector<Address> HotSpot::lock_stack_of(Address thread) const {
  constexpr Address capacity = 8;
  const auto stack = places_.find("JavaThread::_lock_stack"), base = places_.find("LockStack::_base[0]");
  if (stack == places_.end() || base == places_.end()) return {};
  // Its top is an offset in the thread.
  const Address first = stack->second + base->second,
                top = static_cast<std::uint32_t>(read(thread + stack->second, {"LockStack::_top"}));
  return table_.machine.user_memory().words(mm_, thread + first,
                                            std::min((top - first) / sizeof(Address), capacity));
}

Tasks HotSpot::monitor_owner(const lf_task_view& waiter) const {
  const auto own = threads_.find(waiter.own_tid);
  const Address monitor =
      own != threads_.end()
          ? read(own->second, {"JavaThread::_current_pending_monitor", "Thread::_current_pending_monitor"})
          : 0;
  Address owner = monitor != 0 ? read(monitor, {"ObjectMonitor::_owner"}) : 0;
  if (const Address locker = owner == 1 ? read(monitor, {"ObjectMonitor::_stack_locker"}) : 0) owner = locker;
  // Since JDK 23 a thread that has locked an object with no contention lists it, and the monitor names
  // nobody.
  if (owner == 1) {
    const Address handle = read(monitor, {"ObjectMonitor::_object"}) / sizeof(Address) * sizeof(Address);
    const Address object = table_.machine.user_memory().word(mm_, handle);
    return threads_that(
        [&](Address thread) { return std::ranges::count(lock_stack_of(thread), object) > 0; });
  }
  constexpr Address last_special_value = 2;
  if (owner <= last_special_value) return {};
  // It is a thread, or a place on the stack of one. Since JDK 24 it is a thread's number.
  return threads_that([&](Address thread) {
    const Address base = read(thread, {"JavaThread::_stack_base", "Thread::_stack_base"});
    return owner == thread ||
           base - owner < read(thread, {"JavaThread::_stack_size", "Thread::_stack_size"}) ||
           owner == word_in(object_of(thread), "java_lang_Thread::_tid_offset");
  });
}

Tasks HotSpot::safepoint_suspects() const {
  constexpr std::uint32_t thread_in_java = 8;
  Tasks suspects = threads_that([this](Address thread) {
    return static_cast<std::uint32_t>(read(thread, {"JavaThread::_thread_state"})) == thread_in_java;
  });
  for (const lf_task_view& task : table_.tasks) {
    if (suspects.empty() && task.mm == mm_ && std::string_view(task.id.comm) == "VM Thread")
      suspects.push_back(&task);
  }
  return suspects;
}

Address HotSpot::object_of(Address thread) const {
  return table_.machine.user_memory().word(mm_, read(thread, {"JavaThread::_threadObj"}));
}

Address HotSpot::word_in(Address object, const char* offset) const {
  const UserMemory& memory = table_.machine.user_memory();
  const auto [known, is_new] = offsets_.try_emplace(offset);
  if (is_new) known->second = memory.word(mm_, table_.kernel.variable_in(context_, offset));
  return object != 0 && known->second != 0 ? memory.word(mm_, object + known->second) : 0;
}

Address HotSpot::field_of(Address object, const char* offset) const {
  const Address word = word_in(object, offset);
  const Address base = read(0, {"CompressedOops::_narrow_oop._base", "CompressedOops::_base"});
  const auto shift =
      static_cast<unsigned>(read(0, {"CompressedOops::_narrow_oop._shift", "CompressedOops::_shift"})) % 8;
  // A heap that 32 bits can span has references of that size.
  const bool is_compressed = (object - base) >> shift <= UINT32_MAX;
  const Address narrow = static_cast<std::uint32_t>(word);
  return !is_compressed ? word : narrow != 0 ? base + (narrow << shift) : 0;
}

Address HotSpot::blocker_of(const lf_task_view& waiter) const {
  const auto own = threads_.find(waiter.own_tid);
  return own != threads_.end() ? field_of(object_of(own->second), "java_lang_Thread::_park_blocker_offset")
                               : 0;
}

/// Any other object that a thread parks for has no thread in that place.
Tasks HotSpot::lock_owner(const lf_task_view& waiter) const {
  const Address owner =
      field_of(blocker_of(waiter), "java_util_concurrent_locks_AbstractOwnableSynchronizer::_owner_offset");
  if (objects_.empty()) {
    for (const auto& [tid, thread] : threads_) objects_[object_of(thread)] = thread;
  }
  const auto found = owner != 0 ? objects_.find(owner) : objects_.end();
  return found != objects_.end() ? threads_that([&](Address thread) { return thread == found->second; })
                                 : Tasks{};
}

}  // namespace lockfilter::stalls::snapshot
