#include "filter/attach/tracker.hpp"

#include <bpf/libbpf.h>

#include <algorithm>
#include <span>

#include "base/text.hpp"
#include "filter/attach/user_memory.hpp"

namespace lockfilter {
namespace {

std::uint64_t current(const __u64& counter) { return __atomic_load_n(&counter, __ATOMIC_RELAXED); }

}  // namespace

Tracker::Tracker(std::shared_ptr<const Tracking> tracking, Own own)
    : tracking_(std::move(tracking)),
      machine_(LiveMachine::from(*tracking_->machine)),
      cpu_count_(possible_cpus()),
      has_waits_(own == Own::waits || tracking_->keeps_waits()),
      shared_(create_array<lf_shared>("lf_shared", 1, BPF_F_MMAPABLE)),
      cpus_(create_array<lf_cpu>("lf_cpus", cpu_count_, BPF_F_MMAPABLE)),
      rows_(create_array<lf_row>("lf_rows", tracking_->keeps_task_rows() ? LF_ROWS : 0)),
      waits_(create_array<lf_wait_set>("lf_waits", has_waits_ ? LF_WAIT_SETS : 0)),
      contended_(
          create_array<lf_contended_set>("lf_contended", has_waits_ ? LF_CONTENDED_SETS : 0, BPF_F_MMAPABLE)),
      earlier_calls_(create_map(BPF_MAP_TYPE_HASH, "lf_earlier", sizeof(lf_earlier_call),
                                tracking_->watches.notes_earlier_calls ? LF_MAX_EARLIER_CALLS : 0)),
      shared_view_(shared_.get(), sizeof(lf_shared), PROT_READ | PROT_WRITE, "the filter's state"),
      cpus_view_(cpus_.get(), cpu_count_ * sizeof(lf_cpu), PROT_READ, "the filter's counters") {
  if (has_waits_)
    contended_view_ = {contended_.get(), LF_CONTENDED_SETS * sizeof(lf_contended_set), PROT_READ,
                       "the waits"};
  for (const auto& [pid, mm, lock] : tracking_->address_spaces) {
    const Fd& pin = pinned_address_spaces_.emplace_back(LiveMachine::pin_mm(pid));
    if (!pin || machine_.object_behind(pin.get()) != mm) {
      throw Error(ErrorKind::failure,
                  formatted("process {} has replaced its address space since the filter was compiled", pid),
                  "try again");
    }
  }
  const std::vector<std::uint64_t>& early_keys = tracking_->early_keys;
  for (std::size_t i = 0; i < std::min<std::size_t>(early_keys.size(), LF_MAX_EARLY); ++i)
    shared_view_.as<lf_shared>()->early[i].key = early_keys[i];
  if (!tracking_->modules.empty()) machine_.memory();  // For warnings(), when loading BPF may have to wait.
  if (own != Own::hooks && tracking_->needs_hooks() && tracking_->deferred_classes == 0)
    hooks_ = std::make_unique<Hooks>(*this);
}

void Tracker::prepare(bpf_object* object) const {
  set_constants(object, LF_MACHINE_SECTION, tracking_->facts);
  set_constants(object, LF_WATCHES_SECTION, tracking_->watches);
  share_maps(object, {{LF_SHARED_SECTION, shared_},
                      {"lf_cpus", cpus_},
                      {"lf_rows", rows_},
                      {"lf_waits", waits_},
                      {"lf_contended", contended_},
                      {"lf_earlier_calls", earlier_calls_}});
}

Counters Tracker::counters() const {
  Counters counters;
  for (const lf_cpu& cpu : std::span(cpus_view_.as<const lf_cpu>(), cpu_count_)) {
    counters.seen += current(cpu.verdicts[LF_FALSE]);
    counters.kept += current(cpu.verdicts[LF_TRUE]);
    counters.undecided += current(cpu.verdicts[LF_UNKNOWN]);
  }
  counters.seen += counters.kept + counters.undecided;
  counters.missed = missed_holds() + current(shared().lost_waits) + current(shared().locks_left_out);
  return counters;
}

void Tracker::read_pthread_owners() const {
  __u32* owner = shared_view_.as<lf_shared>()->pthread_owners;
  for (const auto& [pid, address] : tracking_->pthread_mutexes) {
    *owner = ~0U;
    const auto space = std::ranges::find(tracking_->address_spaces, pid, &Tracking::AddressSpace::pid);
    machine_.user_memory()
        .read(space->mm, address + offsetof(lf_pthread_mutex, owner), sizeof *owner)
        .copy(reinterpret_cast<char*>(owner), sizeof *owner);
    ++owner;
  }
}

std::uint64_t Tracker::missed_holds() const {
  return current(shared().overflows) + (hooks_ ? hooks_->skipped_runs() : 0);
}

std::uint64_t Tracker::waited_for_since(Address lock) const {
  if (!has_waits_) return 0;
  return lf_waited_for_since(contended_view_.as<const lf_contended_set>() + lf_hash(lock, LF_CONTENDED_BITS),
                             lock);
}

std::vector<std::string> Tracker::warnings() const {
  std::vector<std::string> warnings;
  if (tracking_->keeps_waits() && machine_.functions().empty())
    warnings.emplace_back("waits that began earlier were not seen, as the kernel hides its addresses");
  for (const auto& [name, module] : tracking_->modules) {
    if (machine_.is_still_loaded(module)) continue;
    add_once(warnings,
             formatted("module {} was unloaded; from then on, samples that depend on its locks are undecided",
                       name));
  }
  for (const auto& [pid, mm, lock] : tracking_->address_spaces) {
    if (machine_.read<int>(mm, "mm_struct", "mm_users") > 0) continue;
    warnings.push_back(
        formatted("process {} has ended or called exec, and {} is not held after that", pid, lock));
  }
  return warnings;
}

}  // namespace lockfilter
