// Waits for the kernel's locks that sleep.
#include "stalls/model/locks.hpp"

#include "bpf/abi/lock_words.h"
#include "filter/attach/old_waits.hpp"
#include "stalls/kinds/kinds.hpp"

namespace lockfilter::stalls::snapshot {
namespace {

class LockFinder : public Finder {
 public:
  using Finder::Finder;

  bool suits(const Sleeper& /*sleeper*/) const override { return true; }

  std::optional<Wait> find(const Sleeper& sleeper) override {
    const lf_task_view& task = sleeper.view;
    const auto found =
        sleeper.spin ? *sleeper.spin
                     : search_.find({task.task, task.switches, addresses_in(task.stack), sleeper.words});
    if (!found) return std::nullopt;
    const bool reads = (found->flags & LF_WAIT_READS) != 0;
    const Address writer = found->lock.lock_class == LF_PERCPU_WRITE
                               ? structs_.read(found->lock.address, "percpu_rw_semaphore", "writer.task")
                               : 0;
    const auto [known, is_new] = waits_.try_emplace({found->lock.address, reads, writer == task.task});
    if (!is_new) return known->second;

    Wait& wait = known->second;
    wait = {.what = WaitsFor::of(name_of(*found, task)), .reads = reads};
    if (found->lock.lock_class == LF_PERCPU_WRITE) {
      find_percpu_holders(wait, writer, task.task);
    } else if (LF_IS(found->lock.lock_class, LF_CPU_CLASSES)) {
      wait.clues = Clues{.held = found->lock.address, .holders = 1, .spins = true};
    } else if (const auto view = table_.kernel_reader.lock(found->lock); view && view->owner != 0) {
      wait.holders = {view->owner};
    } else if (is_held_for_io(*wait.what.lock)) {
      wait.cause = Cause::disk;
    } else if (view && (view->readers != 0 || found->lock.lock_class == LF_SEMAPHORE)) {
      wait.clues = clues_to(*wait.what.lock);
      wait.clues->holders = std::max<std::uint64_t>(view->readers, 1);
    }
    return wait;
  }

 private:
  NamedLock name_of(const OldWait& wait, const lf_task_view& waiter) {
    lf_waiter_stack waiter_sample{.time = 1, .lock = wait.lock, .waiter = waiter.id};
    waiter_sample.stack.depth = std::min<std::size_t>(wait.frames.size(), LF_BLAME_FRAMES);
    std::copy_n(wait.frames.begin(), waiter_sample.stack.depth, waiter_sample.stack.addresses);
    if (wait.lock.lock_class == LF_RWSEM_WRITE)
      waiter_sample.lock.process = process_with(wait.lock.address, waiter);
    locks_.describe(waiter_sample);
    return stalls::name(locks_.id_of(waiter_sample.lock, waiter_sample.time),
                        locks_.description_of(wait.lock.address, waiter_sample.time).object, table_.kernel);
  }

  /// 0 unless it is the mmap_lock of one.
  std::uint32_t process_with(Address rwsem, const lf_task_view& waiter) const {
    const Address mm = structs_.container_of(rwsem, "mm_struct", "mmap_lock");
    if (waiter.mm == mm) return waiter.id.pid;
    const auto user = std::ranges::find(table_.tasks, mm, &lf_task_view::mm);
    return user != table_.tasks.end() ? user->id.pid : 0;
  }

  /// XFS keeps a buffer locked during I/O that its submitter does not wait for.
  bool is_held_for_io(const NamedLock& lock) const {
    constexpr unsigned reading_or_writing = 3, asynchronous = 1 << 4;
    const auto xfs = lock.object && lock.object->lock_class == "xfs_buf::b_sema"
                         ? table_.structs_of("xfs", "xfs_buf")
                         : std::nullopt;
    const unsigned flags = xfs ? xfs->read<unsigned>(lock.object->address, "xfs_buf", "b_flags") : 0;
    return (flags & reading_or_writing) != 0 && (flags & asynchronous) != 0;
  }

  Clues clues_to(const NamedLock& lock) const {
    const Address address = lock.id.address;
    // Some kernels after 6.12 have the second, and PREEMPT_RT has not the first.
    const Address latest = lock.id.kind == LockKind::rwsem ? structs_.read(address, "rw_semaphore", "owner")
                           : lock.id.kind == LockKind::semaphore
                               ? structs_.read(address, "semaphore", "last_holder")
                               : 0;
    return {address, lock.object ? lock.object->address : 0, latest & ~Address{LF_OWNER_FLAGS}};
  }

  /// It names its writer only while that one waits for the readers, who are counted for each CPU.
  void find_percpu_holders(Wait& wait, Address writer, Address waiter) const {
    if (writer != 0 && writer != waiter) {
      wait.holders = {writer};
    } else if (writer == waiter || !is_freeze_lock(*wait.what.lock)) {  // A freeze outlives its caller.
      wait.clues = clues_to(*wait.what.lock);
      if (writer == 0) wait.clues->holders = 1;
    }
  }

  OldWaitSearch search_{structs_.types, structs_.memory, table_.machine.functions()};
  Locks locks_{table_.kernel};
  std::map<std::tuple<Address, bool, bool>, Wait> waits_;
};

}  // namespace

const WaitKind locks_kind{
    {"waits for the kernel's locks",
     "task_struct.stack mm_struct.mmap_lock percpu_rw_semaphore.writer.task percpu_rw_semaphore.block "
     "percpu_rw_semaphore.waiters.head wait_queue_entry.private semaphore_waiter.task semaphore_waiter.list "
     "semaphore.wait_list|semaphore.first_waiter mutex.wait_list|mutex.first_waiter|mutex.rtmutex "
     "mutex.owner|mutex.rtmutex mutex_waiter.task|mutex.rtmutex mutex_waiter.list|mutex.rtmutex "
     "rw_semaphore.wait_list|rw_semaphore.first_waiter|rw_semaphore.rwbase "
     "rw_semaphore.count|rw_semaphore.rwbase rw_semaphore.owner|rw_semaphore.rwbase "
     "rwsem_waiter.task|rw_semaphore.rwbase rwsem_waiter.list|rw_semaphore.rwbase task_struct.pi_blocked_on "
     "rt_mutex_waiter.lock ?semaphore.last_holder ?xfs_buf.b_flags"},
    make_finder<LockFinder>};

}  // namespace lockfilter::stalls::snapshot
