#include "stalls/tasks/kernel_reader.hpp"

#include "base/errors.hpp"
#include "filter/attach/old_waits.hpp"
#include "filter/attach/user_memory.hpp"
// The skeleton uses the types of the headers above.
#include <why.skel.h>

namespace lockfilter::stalls::snapshot {

constexpr std::string_view programs_name = "the programs that look at tasks";

BpfReader::BpfReader(const kallsyms::Types& types, const kernel::FollowedTarget& target)
    : skeleton_(open_skeleton<why_bpf>(programs_name, &types)) {
  target.prepare(skeleton_->obj);
  set_constants(skeleton_->obj, LF_WATCHES_SECTION, lf_watches{.unreported_classes = LF_UNREPORTED_CLASSES});
}

BpfReader::~BpfReader() = default;

void BpfReader::load() { load_skeleton(skeleton_, programs_name); }

void BpfReader::use_addresses_of(const LiveMachine& machine) const {
  skeleton_->bss->lf_wait_functions = wait_functions_of(machine);
  skeleton_->bss->lf_direct_map = machine.user_memory().direct_map();
}

std::vector<lf_task_view> BpfReader::tasks_of(const Pass& pass) const {
  const auto choose = [&, places = std::span(skeleton_->bss->lf_chosen_tasks)] {
    std::ranges::fill(places, 0);
    std::copy_n(pass.chosen.begin(), std::min(pass.chosen.size(), places.size()), places.begin());
  };
  choose();
  return records_from<lf_task_view>(skeleton_->progs.lf_view_tasks, [&] {
    pass.meanwhile();
    choose();
  });
}

lf_task_view BpfReader::task_at(Address task) const {
  if (!run_by_hand(skeleton_->progs.lf_view_task, {task})) throw errno_error("cannot look at a task");
  return skeleton_->bss->lf_task_view;
}

bool BpfReader::has_not_run(Address task, std::uint64_t started, std::uint64_t switches) const {
  return run_by_hand(skeleton_->progs.lf_is_still_asleep, {task, started, switches}) == 1;
}

std::optional<lf_lock_view> BpfReader::lock(const lf_lock_id& lock) const {
  if (run_by_hand(skeleton_->progs.lf_view_lock, {lock.address, lock.lock_class}) != 1) return std::nullopt;
  return skeleton_->bss->lf_lock_view;
}

Address BpfReader::owner(const lf_task_view& waiter, const lf_unreported_wait& wait) const {
  if (!run_by_hand(skeleton_->progs.lf_view_owner, {waiter.task, wait.owner, wait.traits})) return 0;
  return skeleton_->bss->lf_lock_view.owner;
}

lf_user_context BpfReader::user_context(const lf_task_view& task) const {
  return run_by_hand(skeleton_->progs.lf_view_user_context, {task.task}) ? skeleton_->bss->lf_user_context
                                                                         : lf_user_context{};
}

}  // namespace lockfilter::stalls::snapshot
