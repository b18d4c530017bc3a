#include "profile/record/probes.hpp"

#include <bpf/bpf.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <atomic>

#include "base/errors.hpp"
#include "kallsyms/features.hpp"
#include "kernel/cpus.hpp"

// The skeletons use the types of the headers above.
#include <record.skel.h>
#include <record_holds.skel.h>
#include <record_scan.skel.h>

namespace lockfilter::record {
namespace {

constexpr std::string_view recorder = "the recorder";

lf_event settings_of(const Event& event, const Plan& plan) {
  if (!event.tracepoint) {
    return {.nanoseconds = event.nanoseconds.value_or(0),
            .cycles_in_a_ms = event.cycles_in_a_ms.value_or(0),
            .excludes_user = event.attr.exclude_user != 0,
            .excludes_kernel = event.attr.exclude_kernel != 0};
  }
  lf_event settings{.period = event.attr.sample_period, .fixed_size = event.tracepoint->fixed_size};
  for (const Tracepoint::Field& field : event.tracepoint->fields) {
    if (field.is_dynamic) settings.last_dynamic = field;
  }
  for (std::size_t word = 0; word < plan.event_fields.size(); ++word) {
    settings.words[word] = *event.tracepoint->field(plan.event_fields[word]);
  }
  return settings;
}

lf_settings settings_of(const Plan& plan, const Options& options, const std::vector<Event>& events) {
  const kernel::Target& target = options.target;
  if (events.size() > LF_MAX_EVENTS) throw usage_error(formatted("more than {} events", int{LF_MAX_EVENTS}));
  lf_settings settings{.off_cpu = plan.needs.off_cpu,
                       .shortest_hold = options.shortest_hold,
                       .takes_stacks_of_holds = options.holds && options.stacks};
  if (std::ranges::any_of(
          events, [](const Event& event) { return event.tracepoint && event.tracepoint->is_on_syscall; }))
    settings.syscall_rcu_trace_levels =
        kallsyms::rcu_trace_levels_of_syscall_tracepoints(plan.machine->kernel().types());
  if (target.cpus.empty()) std::ranges::fill(settings.cpus, ~0ULL);
  for (const int cpu : target.cpus) settings.cpus[cpu / 64] |= 1ULL << cpu % 64;
  for (std::size_t i = 0; i < events.size(); ++i) settings.events[i] = settings_of(events[i], plan);
  return settings;
}

bpf_program* program_for(const Tracepoint& tracepoint, const record_bpf& skeleton) {
  return tracepoint.is_on_syscall ? skeleton.progs.lf_record_syscall : skeleton.progs.lf_record_tracepoint;
}

}  // namespace

template <class Skeleton>
SkeletonPtr<Skeleton> Probes::open_beside_recorder(const Engine& engine,
                                                   const HoldStacks& hold_stacks) const {
  auto skeleton = open_skeleton<Skeleton>(recorder, engine.machine().kernel().try_types());
  skeleton->rodata->lf_settings = programs_->rodata->lf_settings;
  engine.prepare(skeleton->obj);
  target_.prepare(skeleton->obj);
  hold_stacks.prepare(skeleton->obj);
  const auto& maps = programs_->maps;
  for (const bpf_map* ours :
       {maps.lf_recording, maps.lf_may_block, maps.lf_with_stack, maps.lf_without_stack}) {
    bpf_map* theirs = bpf_object__find_map_by_name(skeleton->obj, bpf_map__name(ours));
    if (theirs && bpf_map__reuse_fd(theirs, bpf_map__fd(ours)) != 0)
      throw errno_error("cannot share the recorder's state");
  }
  return skeleton;
}

Probes::Probes(Engine& engine, const Options& options, const std::vector<Event>& events, const Rings& rings,
               const HoldStacks& hold_stacks)
    : target_(options.target, engine.machine()),
      programs_(open_skeleton<record_bpf>(recorder, engine.machine().kernel().try_types())) {
  const kernel::Target& target = options.target;
  const bool off_cpu = engine.plan().needs.off_cpu;
  const auto is_tracepoint = [](const Event& event) { return event.tracepoint.has_value(); };
  const bool has_tracepoints = std::ranges::any_of(events, is_tracepoint);
  const bool has_run_clocks =
      std::ranges::any_of(events, [](const Event& event) { return event.cycles_in_a_ms.has_value(); });
  // Other events are opened on the target itself, and the kernel follows it.
  const bool follows_tasks =
      !target.is_system_wide() && (off_cpu || has_tracepoints || options.holds || has_run_clocks);

  const auto& all = programs_->progs;
  std::vector<bpf_program*> hooks;
  if (off_cpu) hooks = {all.lf_record_switch, all.lf_record_wakeup};
  if (has_run_clocks) hooks.push_back(all.lf_record_run_time);
  if (follows_tasks) hooks.insert(hooks.end(), {all.lf_record_fork, all.lf_record_exec});
  for (bpf_program* hook : hooks) bpf_program__set_autoload(hook, true);
  for (const Event& event : events) {
    if (event.tracepoint) bpf_program__set_autoload(program_for(*event.tracepoint, *programs_), true);
  }
  bpf_program__set_autoload(all.lf_record_overflow, !std::ranges::all_of(events, is_tracepoint));
  programs_->rodata->lf_settings = settings_of(engine.plan(), options, events);
  constexpr unsigned max_sleeping_holders = 16384;
  if (off_cpu && LF_IS(LF_BLOCKING, engine.plan().program.relations))
    bpf_map__set_max_entries(programs_->maps.lf_may_block, max_sleeping_holders);
  constexpr unsigned max_clocked_tasks = 32768;
  if (has_run_clocks) {
    bpf_map__set_max_entries(programs_->maps.lf_run_clocks,
                             target.is_system_wide() ? possible_cpus() : max_clocked_tasks);
  }
  engine.prepare(programs_->obj);
  target_.prepare(programs_->obj);
  load_skeleton(programs_, recorder);

  recording_ = Mapping(bpf_map__fd(programs_->maps.lf_recording), sizeof(lf_recording),
                       PROT_READ | PROT_WRITE, "the recorder's state");
  for (const Rings::Ring& ring : rings.all()) use(ring);
  scans_at_start_ = !target.command && (off_cpu || follows_tasks);
  finds_blockers_ = off_cpu && std::ranges::any_of(engine.plan().program.locks, &lf_lock::contended);
  if (scans_at_start_ || options.holds || finds_blockers_) {
    scan_ = open_beside_recorder<record_scan_bpf>(engine, hold_stacks);
    bpf_program__set_autoload(scan_->progs.lf_scan_task, scans_at_start_);
    bpf_program__set_autoload(scan_->progs.lf_scan_holds, options.holds);
    bpf_program__set_autoload(scan_->progs.lf_find_blocker, finds_blockers_);
    bpf_program__set_autoload(scan_->progs.lf_scan_stackless, finds_blockers_);
    if (finds_blockers_) {
      bpf_map__set_max_entries(scan_->maps.lf_stackless, max_sleeping_holders);
      hooks.insert(hooks.begin(), scan_->progs.lf_find_blocker);
    }
    load_skeleton(scan_, "the scan of tasks");
  }
  if (options.holds) {
    engine.tracker().use(std::make_unique<Hooks>(
        engine.tracker(), open_beside_recorder<record_holds_bpf>(engine, hold_stacks)));
  }
  for (const bpf_program* hook : hooks) hooks_.push_back(attach_hook(hook));
  for (std::size_t i = 0; i < events.size(); ++i) {
    if (events[i].tracepoint) attach_tracepoint(events[i], i);
  }
}

Probes::~Probes() = default;

void Probes::use(const Rings::Ring& ring) const {
  store(bpf_map__fd(programs_->maps.lf_with_stack), ring.cpu, ring.with_stack.get());
  store(bpf_map__fd(programs_->maps.lf_without_stack), ring.cpu, ring.without_stack.get());
}

// A tracepoint runs its programs for every task, whatever event they came by. This one is never enabled.
void Probes::attach_tracepoint(const Event& event, std::size_t index) {
  const Fd handle = kernel::open_event(
      {.type = PERF_TYPE_TRACEPOINT, .config = event.attr.config, .disabled = 1}, 0, -1, event.name);
  bpf_link_create_opts options{.sz = sizeof options};
  options.perf_event.bpf_cookie = index;
  Fd link{bpf_link_create(bpf_program__fd(program_for(*event.tracepoint, *programs_)), handle.get(),
                          BPF_PERF_EVENT, &options)};
  if (!link && errno == EINVAL) {
    throw unsupported_error(event.name + " is a probe or one of ftrace's own events, not a tracepoint",
                            "filter perf's recording of it with lockfilter run --shared-tracepoints");
  }
  if (!link) throw errno_error("cannot attach to {}", event.name);
  tracepoint_links_.push_back(std::move(link));
}

void Probes::attach(const Fd& event) const {
  if (::ioctl(event.get(), PERF_EVENT_IOC_SET_BPF, bpf_program__fd(programs_->progs.lf_record_overflow)) !=
      0) {
    throw errno_error("cannot put the filter on an event");
  }
}

std::vector<lf_off_cpu_task> Probes::start() {
  std::atomic_ref(recording_.as<lf_recording>()->started) = 1;
  return scans_at_start_ ? records_from<lf_off_cpu_task>(scan_->progs.lf_scan_task)
                         : std::vector<lf_off_cpu_task>{};
}

std::vector<lf_off_cpu_task> Probes::open_holds() const {
  return records_from<lf_off_cpu_task>(scan_->progs.lf_scan_holds);
}

std::vector<lf_off_cpu_task> Probes::late_stacks() const {
  return finds_blockers_ ? records_from<lf_off_cpu_task>(scan_->progs.lf_scan_stackless)
                         : std::vector<lf_off_cpu_task>{};
}

std::uint64_t Probes::skipped_forks() const {
  return recursion_misses(programs_->progs.lf_record_fork) +
         recursion_misses(programs_->progs.lf_record_exec);
}

std::uint64_t Probes::skipped_syscalls() const {
  return recursion_misses(programs_->progs.lf_record_syscall);
}

void Probes::stop() { std::atomic_ref(recording_.as<lf_recording>()->started) = 0; }

}  // namespace lockfilter::record
