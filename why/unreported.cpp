// Waits for the locks that the kernel does not report. BPF has found those, as it does for blame.
#include "filter/attach/old_waits.hpp"
#include "kallsyms/lock_classes.hpp"
#include "why/finders.hpp"

namespace lockfilter::why {
namespace {

class UnreportedFinder : public Finder {
 public:
  using Finder::Finder;

  std::optional<Wait> find(const Sleeper& sleeper) override {
    lf_unreported_wait found = sleeper.view.unreported;
    if (found.lock_class == LF_FUTEX_UNSURE)
      judge_futex(found, sleeper.view.id.tid, helper_ ? *helper_ : helper_.emplace());
    if (found.lock_class == LF_NO_CLASS) return std::nullopt;
    const auto [known, is_new] = locks_.try_emplace(found.address);
    if (is_new) known->second = name_of(found, sleeper.view);
    const waits::NamedLock& lock = known->second;
    if (!lock.object || lock.object->is_idle) return std::nullopt;

    Wait wait{.what = waits::WaitsFor::of(lock),
              .reads = found.lock_class == LF_FLOCK_READ || found.lock_class == LF_FUTEX_READ};
    if (lock.id.kind == LockKind::flock) {
      wait.holders = holders_of_file_lock(found.blocker);
      // The threads of a process share its files.
      if (wait.holders.size() > 1) std::erase(wait.holders, sleeper.view.task);
    } else if (lock.id.kind == LockKind::futex) {
      wait.holders = {scene_.viewer.owner(sleeper.view, found)};
    } else if (lock.id.kind == LockKind::vma) {
      wait.clues = Clues{.held = vma_of(sleeper)};
    } else {
      wait.clues = Clues{.held = found.address, .object = lock.object->address, .holders = 1};
    }
    return wait;
  }

 private:
  waits::NamedLock name_of(const lf_unreported_wait& wait, const lf_task_view& waiter) const {
    const LockKind kind = kallsyms::kind_of(static_cast<lf_class>(wait.lock_class), false);
    session::Sighting sighting{wait.address, kind};
    const lf_futex_sighting futex{wait.user_address, wait.lock_class, 0, scene_.viewer.user_context(waiter)};
    if (kind == LockKind::futex)
      sighting.bytes = {reinterpret_cast<const std::uint8_t*>(&futex), sizeof futex};
    return {{wait.address, kind}, "", scene_.kernel.object_around(sighting, nullptr)};
  }

  /// A POSIX lock is one process's. The others are held by all that have the open file, of which the youngest
  /// is mostly the one that does the work, as under flock(1).
  const std::vector<Address>& holders_of_file_lock(Address lock) {
    const auto [known, is_new] = file_holders_.try_emplace(lock);
    if (!is_new) return known->second;
    // 6.9 moved the members into a struct of their own.
    const Address owner =
        structs_.read(lock, "file_lock_core", "flc_owner") | structs_.read(lock, "file_lock", "fl_owner");
    std::vector<const lf_task_view*> tasks =
        scene_.tasks_with([owner](Address file) { return file == owner; });
    for (const lf_task_view& task : scene_.tasks) {
      if (structs_.read(task.task, "task_struct", "files") == owner) tasks.push_back(&task);
    }
    const auto youngest = std::ranges::max_element(
        tasks, {}, [](const lf_task_view* task) { return task->id.process_started; });
    for (const lf_task_view* task : tasks) {
      if (task->id.process_started == (*youngest)->id.process_started) known->second.push_back(task->task);
    }
    return known->second;
  }

  /// The writer has the VMA on its stack, as its readers do.
  Address vma_of(const Sleeper& sleeper) const {
    const auto vma = std::ranges::find_if(sleeper.words, [&](Address word) {
      return !sleeper.has_on_stack(word) && structs_.read(word, "vm_area_struct", "vm_mm") == sleeper.view.mm;
    });
    return vma != sleeper.words.end() ? *vma : sleeper.view.mm;
  }

  std::optional<HelperThread> helper_;
  std::map<Address, waits::NamedLock> locks_;
  std::map<Address, std::vector<Address>> file_holders_;  ///< By the lock that is in the way.
};

}  // namespace

std::unique_ptr<Finder> unreported_finder(Scene& scene) { return std::make_unique<UnreportedFinder>(scene); }

}  // namespace lockfilter::why
