#include "filter/attach/engine.hpp"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include <algorithm>
#include <span>

#include "filter/compile/internals.hpp"

namespace lockfilter {
namespace {

template <class Value>
Fd create_array(const char* name, std::size_t entries, unsigned flags) {
  bpf_map_create_opts options{.sz = sizeof options};
  options.map_flags = flags;
  Fd map{bpf_map_create(BPF_MAP_TYPE_ARRAY, name, sizeof(__u32), sizeof(Value),
                        std::max<std::size_t>(entries, 1), &options)};
  if (!map) throw load_error(errno, "the filter");
  return map;
}

Fd create_glob_map(const std::vector<lf_glob>& globs) {
  Fd map = create_array<lf_glob>("lf_globs", globs.size(), BPF_F_RDONLY_PROG);
  for (__u32 index = 0; index < globs.size(); ++index) {
    if (bpf_map_update_elem(map.get(), &index, &globs[index], BPF_ANY) != 0)
      throw errno_error("cannot store a glob");
  }
  return map;
}

std::uint64_t current(const __u64& counter) { return __atomic_load_n(&counter, __ATOMIC_RELAXED); }

}  // namespace

Engine::Engine(const Program& program)
    : plan_(Internals::plan(program)),
      machine_(LiveMachine::from(*plan_->machine)),
      cpu_count_(std::max(libbpf_num_possible_cpus(), 1)),
      shared_(create_array<lf_shared>("lf_shared", 1, BPF_F_MMAPABLE)),
      cpus_(create_array<lf_cpu>("lf_cpus", cpu_count_, BPF_F_MMAPABLE)),
      rows_(create_array<lf_row>("lf_rows", Hooks::need_task_rows(*plan_) ? LF_ROWS : 0, 0)),
      globs_(create_glob_map(plan_->globs)),
      shared_view_(shared_.get(), sizeof(lf_shared), PROT_READ | PROT_WRITE, "the filter's state"),
      cpus_view_(cpus_.get(), cpu_count_ * sizeof(lf_cpu), PROT_READ, "the filter's counters") {
  for (const auto& [pid, mm] : plan_->address_spaces) {
    const Fd& pin = pinned_address_spaces_.emplace_back(LiveMachine::pin_mm(pid));
    if (!pin || machine_.object_behind(pin.get()) != mm) {
      throw Error(ErrorKind::failure,
                  concat("process ", pid, " has replaced its address space since the filter was compiled"),
                  "try again");
    }
  }
  for (std::size_t i = 0; i < std::min<std::size_t>(plan_->early_keys.size(), LF_MAX_EARLY); ++i) {
    shared_view_.as<lf_shared>()->early[i].key = plan_->early_keys[i];
  }
  if (!plan_->modules.empty()) machine_.memory();  // For warnings(), when loading BPF may have to wait.
  if (Hooks::needed_by(*plan_)) hooks_ = std::make_unique<Hooks>(*this);
}

void Engine::prepare(bpf_object* object) const {
  bpf_map* program = bpf_object__find_map_by_name(object, LF_PROGRAM_SECTION);
  if (bpf_map__set_initial_value(program, &plan_->program, sizeof plan_->program) != 0) {
    throw errno_error("cannot store the filter");
  }
  const std::initializer_list<std::pair<const char*, const Fd&>> maps{
      {LF_SHARED_SECTION, shared_}, {"lf_cpus", cpus_}, {"lf_rows", rows_}, {"lf_globs", globs_}};
  for (const auto& [name, fd] : maps) {
    bpf_map* map = bpf_object__find_map_by_name(object, name);
    if (map != nullptr && bpf_map__reuse_fd(map, fd.get()) != 0)
      throw errno_error("cannot share the map ", name);
  }
}

Counters Engine::counters() const {
  Counters counters;
  for (const lf_cpu& cpu : std::span(cpus_view_.as<const lf_cpu>(), cpu_count_)) {
    counters.seen += current(cpu.verdicts[LF_FALSE]);
    counters.kept += current(cpu.verdicts[LF_TRUE]);
    counters.undecided += current(cpu.verdicts[LF_UNKNOWN]);
  }
  counters.seen += counters.kept + counters.undecided;
  counters.missed =
      current(shared_view_.as<const lf_shared>()->overflows) + (hooks_ ? hooks_->skipped_runs() : 0);
  return counters;
}

std::vector<std::string> Engine::warnings() const {
  std::vector<std::string> warnings;
  for (const auto& [name, module] : plan_->modules) {
    if (machine_.is_still_loaded(module)) continue;
    add_once(warnings, concat("module ", name,
                              " was unloaded; from then on, samples that depend on its locks are undecided"));
  }
  for (const auto& [pid, mm] : plan_->address_spaces) {
    if (machine_.read<int>(mm, "mm_struct", "mm_users") > 0) continue;
    warnings.push_back(
        concat("process ", pid, " has ended or called exec, and mmap_lock@", pid, " is not held after that"));
  }
  return warnings;
}

}  // namespace lockfilter
