#include "profile/blame/probes.hpp"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include <cstring>

#include "base/system_error.hpp"
#include "profile/record/clock.hpp"
// The skeleton uses the types of blame.h.
#include <blame.skel.h>

namespace lockfilter::blame {
namespace {

constexpr std::string_view programs_name = "blame's programs";

LinkPtr attach(const bpf_program* program) {
  LinkPtr link{bpf_program__attach(program)};
  if (!link) throw errno_error("cannot attach to ", bpf_program__section_name(program));
  return link;
}

template <class T>
std::size_t pass_on_as(std::string_view bytes, const Probes::Receiver& receiver) {
  if (bytes.size() < sizeof(T)) return 0;
  Report report{std::in_place_type<T>};
  std::memcpy(&std::get<T>(report), bytes.data(), sizeof(T));
  receiver(report);
  return sizeof(T);
}

}  // namespace

Probes::Probes(const Tracking& tracking, Receiver receiver)
    : engine_(tracking.program),
      receiver_(std::move(receiver)),
      skeleton_(open_skeleton<blame_bpf>(programs_name)),
      ring_(nullptr, ring_buffer__free) {
  const lf_blame_settings& settings = tracking.settings;
  const auto& programs = skeleton_->progs;
  skeleton_->rodata->lf_blame_settings = settings;
  bpf_map__set_max_entries(skeleton_->maps.lf_blame_cpus, settings.cpu_count);
  bpf_map__set_max_entries(skeleton_->maps.lf_tallies, settings.cpu_count);
  bpf_program__set_autoload(programs.lf_blame_forks, settings.process_count > 0);
  engine_.prepare(skeleton_->obj);
  load_skeleton(*skeleton_, programs_name);
  ring_.reset(ring_buffer__new(bpf_map__fd(skeleton_->maps.lf_reports), receive, this, nullptr));
  if (!ring_) throw errno_error("cannot map the ring buffer");

  for (const bpf_program* program :
       {programs.lf_blame_switch, programs.lf_blame_ends, programs.lf_blame_begins})
    links_.push_back(attach(program));
  if (settings.process_count > 0) {
    links_.push_back(attach(programs.lf_blame_forks));
    scan_tasks(programs.lf_find_targets);
  }
  timers_.emplace(bpf_program__fd(programs.lf_blame_tick), settings.period);
}

Probes::~Probes() = default;

void Probes::start() {
  skeleton_->bss->lf_started = record::monotonic_time();
  scan_tasks(skeleton_->progs.lf_find_sleepers);
}

void Probes::adopt(const lf_sleeper& sleeper, Address lock, unsigned flags) const {
  if (!run_by_hand(skeleton_->progs.lf_adopt_wait, {sleeper.task, sleeper.moment, lock, flags}))
    throw errno_error("cannot count a wait that has begun");
  // Its holder is sampled from now on, and thousands more may be yet to adopt.
  ring_buffer__consume(ring_.get());
}

void Probes::drain() {
  ring_buffer__consume(ring_.get());
  if (failure_) std::rethrow_exception(failure_);
  if (stopped() == 0) timers_->follow_hotplug();
}

void Probes::fetch_stacks() const { scan_tasks(skeleton_->progs.lf_find_marked); }

void Probes::stop() {
  skeleton_->bss->lf_stopped = record::monotonic_time();
  scan_tasks(skeleton_->progs.lf_find_unfinished);
  drain();
  fetch_stacks();
  drain();
  const auto tallies = std::make_unique<lf_tallies>();
  for (__u32 cpu = 0; bpf_map_lookup_elem(bpf_map__fd(skeleton_->maps.lf_tallies), &cpu, tallies.get()) == 0;
       ++cpu) {
    for (const lf_tally& tally : tallies->of) {
      if (tally.count > 0) receiver_(tally);
    }
  }
}

std::uint64_t Probes::started() const { return skeleton_->bss->lf_started; }

std::uint64_t Probes::stopped() const { return skeleton_->bss->lf_stopped; }

Losses Probes::losses() const {
  const lf_blame_losses& losses = skeleton_->bss->lf_losses;
  std::uint64_t missed = engine_.counters().missed;
  for (const bpf_program* program : {skeleton_->progs.lf_blame_begins, skeleton_->progs.lf_blame_ends})
    missed += recursion_misses(program);
  return {losses.untimed_waits, losses.unsampled_waits, losses.lost_wait_ns, losses.lost_reports, missed};
}

int Probes::receive(void* self, void* bytes, std::size_t size) {
  auto& probes = *static_cast<Probes*>(self);
  try {
    probes.pass_on({static_cast<const char*>(bytes), size});
    return 0;
  } catch (...) {
    probes.failure_ = std::current_exception();
    return -ECANCELED;
  }
}

std::size_t Probes::pass_on(std::string_view bytes) const {
  __u32 kind = 0;
  if (bytes.size() < sizeof kind) return 0;
  std::memcpy(&kind, bytes.data(), sizeof kind);
  switch (kind) {
    case LF_TALLY: return pass_on_as<lf_tally>(bytes, receiver_);
    case LF_SIGHTING: return pass_on_as<lf_sighting>(bytes, receiver_);
    case LF_SLEEPER: return pass_on_as<lf_sleeper>(bytes, receiver_);
    default: return pass_on_as<lf_stack>(bytes, receiver_);
  }
}

void Probes::scan_tasks(const bpf_program* program) const {
  const std::string bytes = run_iterator(program);
  std::string_view rest = bytes;
  for (std::size_t size = pass_on(rest); size > 0; size = pass_on(rest)) rest.remove_prefix(size);
}

}  // namespace lockfilter::blame
