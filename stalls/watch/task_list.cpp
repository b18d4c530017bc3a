#include "stalls/watch/task_list.hpp"

#include <algorithm>
#include <utility>

#include "base/errors.hpp"
#include "filter/attach/user_memory.hpp"
#include "kallsyms/features.hpp"
// The skeleton uses the types of the headers above.
#include <scan.skel.h>

namespace lockfilter::stalls::watch {
namespace {

/// From the first to the last of the functions in which a signal can end a wait for a lock.
lf_code_range interruptible_lock_code(const LiveMachine& machine) {
  constexpr std::array prefixes{"__mutex_lock", "__down", "rwsem_down_", "rt_mutex_slowlock",
                                "__rt_mutex_slowlock"};
  Address start = 0, end = 0;
  for (const kallsyms::Symbol& symbol : machine.kernel().symbols().all()) {
    if (!machine.functions().is_in_scheduler(symbol.address) ||
        std::ranges::none_of(prefixes, [&](const char* prefix) { return symbol.name.starts_with(prefix); }))
      continue;
    if (start == 0) start = symbol.address;
    end = symbol.address + symbol.size;
  }
  return {start, end - start};
}

}  // namespace

TaskList::TaskList(const LiveMachine& machine, const kernel::FollowedTarget& target, std::uint64_t least_ns,
                   double share)
    : skeleton_(open_skeleton<scan_bpf>("the scan", machine.kernel().try_types())) {
  target.prepare(skeleton_->obj);
  skeleton_->rodata->lf_direct_map = machine.user_memory().direct_map();
  skeleton_->rodata->lf_least_off_cpu_ns = least_ns;
  skeleton_->rodata->lf_knows_ages = has(machine.kernel().types(), kallsyms::Feature::group_scheduling);
  // Of eight scans. Chance is to pass a task over less often than it picks one in vain.
  skeleton_->rodata->lf_least_sightings = share > 0 ? std::max(2U, static_cast<unsigned>(share * 6)) : 0;
  load_skeleton(skeleton_, "the scan");
  use_symbols_of(machine);
}

void TaskList::use_symbols_of(const LiveMachine& machine) {
  const std::span ranges(skeleton_->bss->lf_waiting_code);
  std::ranges::fill(ranges, lf_code_range{});
  skeleton_->bss->lf_lock_code[0] = ranges.back() = interruptible_lock_code(machine);
  for (const kallsyms::Symbol& symbol : machine.kernel().symbols().all()) {
    if (symbol.name == "percpu_rwsem_wait") skeleton_->bss->lf_lock_code[1] = {symbol.address, symbol.size};
    if (symbol.name == "__lock_sock") skeleton_->bss->lf_lock_code[2] = {symbol.address, symbol.size};
    const auto known = std::ranges::find(fuse_waits, symbol.name.substr(0, symbol.name.find('.')));
    if (known != fuse_waits.end() && symbol.is_function && !symbol.name.ends_with(".cold"))
      ranges[known - fuse_waits.begin()] = {symbol.address, symbol.size};
  }
  for (lf_listed_task& task : tasks_) task.idle_at = 0;
}

TaskList::~TaskList() = default;

void TaskList::set_idle(const lf_scanned_task& task) {
  lf_listed_task& listed = tasks_.at(task.index);
  listed.idle_at = task.last_run;
  if (task.idle_place != 0) listed.idle_place = task.idle_place;
}

void TaskList::add_new_tasks() {
  // A task that is restored from a checkpoint chooses its own number.
  constexpr unsigned between_listings = 100;
  const std::uint32_t first =
      std::exchange(next_number_, run_by_hand(skeleton_->progs.lf_next_number).value_or(0));
  const bool are_few = next_number_ != 0 && next_number_ - first <= tasks_.size();
  for (std::uint32_t tid = first; are_few && tid != next_number_; ++tid) tasks_.push_back({.tid = tid});
  if (are_few && scans_until_listing_-- > 0) return;

  scans_until_listing_ = between_listings * turns();
  // Looking at a task anew costs far more than passing over it, so only some verdicts are dropped each time.
  constexpr unsigned listings_for_a_verdict = 8;
  ++listings_;
  std::ranges::stable_sort(tasks_, {}, &lf_listed_task::tid);
  const auto are_alike = [](const lf_listed_task& one, const lf_listed_task& other) {
    return one.tid == other.tid;
  };
  tasks_.erase(std::unique(tasks_.begin(), tasks_.end(), are_alike), tasks_.end());
  const std::size_t known_count = tasks_.size();
  for (const lf_listed_task& task : records_from<lf_listed_task>(skeleton_->progs.lf_list_tasks)) {
    const std::span known(tasks_.data(), known_count);
    const auto same = std::ranges::lower_bound(known, task.tid, {}, &lf_listed_task::tid);
    if (same == known.end() || same->tid != task.tid) {
      tasks_.push_back(task);
    } else if (same->task != task.task || (task.tid + listings_) % listings_for_a_verdict == 0) {
      *same = task;
    }
  }
}

std::vector<lf_scanned_task> TaskList::scan() {
  constexpr unsigned max_misses = 4, idle_tasks_in_a_turn = 16'000;
  turns_ = 1 + std::ranges::count_if(tasks_, [](const lf_listed_task& task) { return task.idle_at != 0; }) /
                   idle_tasks_in_a_turn;
  std::erase_if(tasks_, [](const lf_listed_task& task) { return task.misses > max_misses; });
  add_new_tasks();
  std::vector<lf_scanned_task> found;
  lf_scan_batch& batch = skeleton_->bss->lf_batch;
  ++batch.scan;
  batch.frequent_count = 0;
  batch.turns = turns();
  for (std::size_t done = 0; done < tasks_.size(); done += LF_SCAN_BATCH) {
    const std::size_t count = std::min<std::size_t>(tasks_.size() - done, LF_SCAN_BATCH);
    std::copy_n(&tasks_[done], count, batch.listed);
    if (!run_by_hand(skeleton_->progs.lf_scan, {count})) throw errno_error("cannot scan the tasks");
    std::copy_n(batch.listed, count, &tasks_[done]);
    for (const lf_scanned_task& task : std::span(batch.found, batch.found_count))
      found.emplace_back(task).index += done;
  }
  frequent_waiters_.assign(
      batch.frequent_waiters,
      batch.frequent_waiters + std::min<__u32>(batch.frequent_count, LF_FREQUENT_WAITERS));
  return found;
}

}  // namespace lockfilter::stalls::watch
