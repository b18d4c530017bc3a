// Waits for the locks that the kernel does not report. BPF has found those, as it does for blame.
#include "filter/attach/old_waits.hpp"
#include "filter/attach/user_memory.hpp"
#include "kallsyms/lock_classes.hpp"
#include "stalls/kinds/file_locks.hpp"
#include "stalls/kinds/threads.hpp"

namespace lockfilter::stalls::snapshot {
namespace {

class UnreportedFinder : public Finder {
 public:
  using Finder::Finder;

  bool suits(const Sleeper& sleeper) const override {
    return sleeper.view.unreported.lock_class != LF_NO_CLASS;
  }

  std::optional<Wait> find(const Sleeper& sleeper) override {
    lf_unreported_wait found = sleeper.view.unreported;
    if (found.lock_class == LF_FUTEX_UNSURE) {
      table_.structs_for(kernel::user_memory_reader);
      if (!classify_futex(found, sleeper.view.mm, memory_) &&
          table_.kernel_reader.is_still_asleep(sleeper.view))
        add_once(table_.warnings, std::string(unreadable_futex));
    }
    if (found.lock_class == LF_NO_CLASS) return std::nullopt;
    const auto [known, is_new] = locks_.try_emplace({found.address, found.range});
    if (is_new) known->second = name_of(found, sleeper.view, table_.kernel_reader, table_.kernel);
    const NamedLock& lock = known->second;
    if (!lock.object || lock.object->is_idle) {
      // The stack of one that has run since says nothing of the futex's other waiters.
      if (is_new && !table_.kernel_reader.is_still_asleep(sleeper.view)) locks_.erase(known);
      return std::nullopt;
    }

    Wait wait{.what = WaitsFor::of(lock),
              .reads = found.lock_class == LF_FLOCK_READ || found.lock_class == LF_FUTEX_READ,
              .certainty = Certainty::one_of};
    if (lock.id.kind == LockKind::flock) {
      wait.holders = file_locks_.holders_behind(found);
    } else if (lock.id.kind == LockKind::futex) {
      if (found.owner != 0) add_owner(wait, found, sleeper.view);
      // A stream's lock has its owner after its futex and a count.
      if (found.owner == 0 && lock.object->lock_class == "glibc::stdio")
        wait.holders = addresses_of(threads_among(
            table_, sleeper.view, memory_.words(sleeper.view.mm, found.user_address + sizeof(Address), 1)));
      if (lock.object->lock_class == kernel::once_class) add_initializer(wait, found.address, sleeper.view);
    } else if (lock.id.kind == LockKind::vma) {
      wait.clues = Clues{.held = vma_of(sleeper)};
    } else {
      wait.clues = Clues{.held = found.address, .object = lock.object->address, .holders = 1};
    }
    return wait;
  }

 private:
  void add_owner(Wait& wait, const lf_unreported_wait& found, const lf_task_view& waiter) {
    Address owner = table_.kernel_reader.owner(waiter, found);
    const auto exited = table_.earlier.exited_owners.find(found.address);
    if (exited != table_.earlier.exited_owners.end() && exited->second.number == found.owner &&
        table_.kernel_reader.has_not_run(exited->second.waiter, exited->second.started,
                                         exited->second.switches))
      owner = LF_OWNER_HAS_EXITED;
    if (owner == 0 && (found.traits & LF_IN_SHARED_MEMORY) != 0) {
      const auto& sharers = sharers_with_number(found, waiter);
      if (sharers) wait.holders = *sharers;
      if (sharers && sharers->empty()) owner = LF_OWNER_HAS_EXITED;
    }
    if (lf_is_kernel_address(owner)) wait.holders = {owner};
    if (owner == 0 || lf_is_kernel_address(owner)) return;

    // It may have let go and then exited, since the mutex was read.
    lf_unreported_wait again = waiter.unreported;
    if (!classify_futex(again, waiter.mm, memory_) || again.owner != found.owner) return;
    wait.cause = owner == LF_OWNER_HAS_EXITED ? Cause::owner_exited : Cause::forked;
    if (owner == LF_OWNER_HAS_EXITED)
      table_.for_next_snapshot.exited_owners.try_emplace(
          found.address,
          EarlierSnapshot::ExitedOwner{found.owner, waiter.task, waiter.id.started, waiter.switches});
  }

  void add_initializer(Wait& wait, Address key, const lf_task_view& waiter) {
    const auto [known, is_new] = initializers_.try_emplace(key);
    if (is_new) known->second = addresses_of(initializer_suspects(table_, waiter));
    wait.holders = known->second;
    wait.certainty = Certainty::guess;
  }

  /// The tasks that have the mutex mapped, and its owner's number in their own PID namespace. Nothing if that
  /// cannot be told.
  const std::optional<std::vector<Address>>& sharers_with_number(const lf_unreported_wait& found,
                                                                 const lf_task_view& waiter) {
    const auto [known, is_new] = sharers_.try_emplace({found.address, found.owner});
    const Address inode = is_new ? memory_.inode_at(waiter.mm, found.user_address) : 0;
    if (inode == 0) return known->second;
    std::vector<Address> sharers;
    for (const lf_task_view& task : table_.tasks) {
      if (task.own_tid == found.owner && memory_.maps_inode(task.mm, inode)) sharers.push_back(task.task);
    }
    // A pass leaves out the tasks that are outside our namespace.
    if (!sharers.empty() || table_.machine.pid_namespace().address == 0) known->second = std::move(sharers);
    return known->second;
  }

  /// The writer has the VMA on its stack, as its readers do.
  Address vma_of(const Sleeper& sleeper) const {
    const auto vma = std::ranges::find_if(sleeper.words, [&](Address word) {
      return !sleeper.has_on_stack(word) && structs_.read(word, "vm_area_struct", "vm_mm") == sleeper.view.mm;
    });
    return vma != sleeper.words.end() ? *vma : sleeper.view.mm;
  }

  const UserMemory& memory_ = table_.machine.user_memory();
  FileLocks file_locks_{table_};
  std::map<std::pair<Address, std::uint64_t>, NamedLock> locks_;  ///< By address and range.
  std::map<std::pair<Address, std::uint32_t>, std::optional<std::vector<Address>>> sharers_;
  std::map<Address, std::vector<Address>> initializers_;  ///< By the futex's key.
};

}  // namespace

NamedLock name_of(const lf_unreported_wait& wait, const lf_task_view& waiter,
                  const KernelReader& kernel_reader, KernelFacts& kernel) {
  const LockKind kind = kallsyms::kind_of(static_cast<lf_class>(wait.lock_class), false);
  kernel::WaiterSample waiter_sample{wait.address, kind};
  const lf_futex_sample futex{.user_address = wait.user_address,
                              .lock_class = wait.lock_class,
                              .traits = static_cast<__u16>(wait.traits),
                              .context = kernel_reader.user_context(waiter)};
  if (kind == LockKind::futex)
    waiter_sample.bytes = {reinterpret_cast<const std::uint8_t*>(&futex), sizeof futex};
  return {{wait.range != 0 ? lf_range_key(wait.address, wait.range) : wait.address, kind},
          "",
          kernel.object_around(waiter_sample, nullptr)};
}

const WaitKind unreported_kind{{"waits for futexes, file locks, sockets and VMAs",
                                file_lock_members + "vm_area_struct.vm_mm task_struct.clear_child_tid"},
                               make_finder<UnreportedFinder>};

}  // namespace lockfilter::stalls::snapshot
