#include "profile/record/recorder.hpp"

#include <limits>
#include <utility>

#include "base/vectors.hpp"
#include "kernel/clock.hpp"
#include "kernel/event_loop.hpp"
#include "kernel/losses.hpp"
#include "profile/record/running_maps.hpp"

namespace lockfilter::record {
namespace {

using kernel::monotonic_time;

constexpr std::chrono::milliseconds longest_wait{100};
/// A record may reach its ring a little after its time, so the newest wait this long for older ones.
constexpr std::uint64_t settling_ns = 20'000'000;

perfdata::EventDescription description_of(const Event& event) {
  perfdata::EventDescription description{event.name, event.nanoseconds.has_value()};
  if (!event.tracepoint) return description;
  description.format = event.tracepoint->format;
  description.fixed_size = event.tracepoint->fixed_size;
  for (const Tracepoint::Field& field : event.tracepoint->fields) {
    if (field.is_dynamic) description.dynamic_fields.push_back(field.offset);
  }
  return description;
}

std::vector<std::string> loss_warnings(const Summary& summary) {
  return kernel::warnings_about(
      {{summary.lost - summary.lost_without_ring, "sample was", "samples were",
        "lost to a full ring buffer; raise -m, lower -F, or use --call-graph fp"},
       {summary.lost_without_ring, "sample was", "samples were", "lost on a CPU that had been offline"},
       {summary.skipped_forks, "fork or exec", "forks and execs",
        "went unseen, as the kernel skipped our hook; a child of the target may be missing"},
       {summary.skipped_syscalls, "system call", "system calls",
        "went unseen, as the kernel skipped our program while it was preempted"},
       {summary.unended, "interval off the CPU was", "intervals off the CPU were",
        "dropped for want of an end"},
       {summary.lost_task_records, "record of a task or a mapping was", "records of tasks and mappings were",
        "lost, so some user frames may be misnamed; raise -m"},
       {summary.undecided, "sample was", "samples were", "dropped because the filter's answer was unknown"},
       {summary.unmatched_ends, "hold was", "holds were",
        "not timed, having begun before the hooks were attached or ended in another task"},
       {summary.holds_without_stack, "hold has", "holds have", "no kernel stack, for want of room"},
       {summary.missed, "lock operation", "lock operations", "may have gone unseen"},
       {summary.throttled, "pause in sampling was", "pauses in sampling were",
        "forced by the kernel, as samples were too frequent; lower -F"}});
}

}  // namespace

Recorder::Recorder(Options given) : options_(std::move(given)) {
  if (target_.is_system_wide() && off_cpu_ && engine_.machine().pid_namespace().address != 0) {
    warnings_.emplace_back(
        "tasks outside this PID namespace have no numbers and no user frames, and those that are already "
        "asleep are left out; run in the host's namespace to see them");
  }
}

void Recorder::add_cpu(int cpu) {
  const Rings::Ring& ring = rings_.add(cpu);
  probes_.use(ring);
  sampling_.add_cpu(ring);
}

void Recorder::start(perfdata::Destination destination) {
  perfdata::Contents contents{transformed(events_, description_of), options_.stacks, options_.command_line};
  if (off_cpu_) contents.events.push_back({std::string(perfdata::off_cpu_event_name), true});
  const Transcriber::OwnEvents own_events{events_.size(), options_.holds ? contents.events.size() : SIZE_MAX};
  if (options_.holds) contents.events.push_back(perfdata::hold_event());
  writer_.emplace(std::move(destination), std::move(contents));
  writer_->write(perfdata::Note{perfdata::note::filter, engine_.plan().text});

  transcriber_.emplace(*writer_, engine_.machine(), locks_, hold_stacks_, own_events, options_);
  if (!transcriber_->kernel_frames().have_names()) {
    warnings_.emplace_back(
        "kernel frames will have no names: /proc/kallsyms shows addresses only with CAP_SYSLOG");
  }
  for (perfdata::Mmap& mmap : read_running_maps(processes_of(target_), warnings_))
    transcriber_->take(std::move(mmap));
  write_warnings_from(0);

  start_time_ = monotonic_time();
  sampling_.start();
  engine_.tracker().read_pthread_owners();
  for (const lf_off_cpu_task& away_task : probes_.start()) transcriber_->take(away_task);
  writer_->flush();
}

void Recorder::write_warnings_from(std::size_t first) {
  for (const std::string& warning : std::span(warnings_).subspan(first)) {
    writer_->write(perfdata::Note{perfdata::note::warning, warning});
  }
}

std::optional<int> Recorder::collect(const std::vector<int>& fds) {
  std::vector<int> watched = fds;
  for (const Rings::Ring& ring : rings_.all()) watched.push_back(ring.with_stack.get());
  const std::set<int> readable = kernel::await_readable(watched, longest_wait);
  for (const int fd : fds) {
    if (readable.contains(fd)) return fd;
  }
  for (const int cpu : hotplug_.take_arrivals()) kernel::open_unless_offline(cpu, [&] { add_cpu(cpu); });
  if (const std::uint64_t now = monotonic_time(); !hold_scan_ && transcriber_->wants_open_holds(now))
    hold_scan_ = {now, probes_.open_holds(), monotonic_time()};
  transcribe_until(monotonic_time() - settling_ns);
  write_lost(summary().lost);
  // A live reader looks for a file in the cache as soon as it hears of it.
  if (!transcriber_->is_filling_cache()) writer_->flush();
  return std::nullopt;
}

void Recorder::transcribe_until(std::uint64_t time) {
  const std::uint64_t reached =
      rings_.drain(time, [this](const perfdata::Record& record) { transcriber_->take(record); });
  if (!hold_scan_ || reached < hold_scan_->end) return;
  transcriber_->settle(hold_scan_->holds, hold_scan_->start);
  hold_scan_.reset();
}

void Recorder::write_lost(std::uint64_t total) {
  if (total > lost_written_)
    writer_->write(perfdata::Lost{total - std::exchange(lost_written_, total), true});
}

// A timer that is late skips ticks without a word. It can be told only where no CPU time is left out on
// purpose.
void Recorder::check_clock_kept_up(std::uint64_t ticks) {
  const bool is_one_clock = events_.size() == 1 && events_[0].nanoseconds && events_[0].attr.freq == 0;
  if (!is_one_clock || target_.is_system_wide() || !target_.cpus.empty() || !target_.cgroups.empty()) return;
  if (events_[0].attr.exclude_user != 0 || events_[0].attr.exclude_kernel != 0) return;
  const std::uint64_t due = sampling_.total_count() / events_[0].attr.sample_period;
  if (due < 1000 || ticks > due * 3 / 4) return;
  warnings_.push_back(
      formatted("the clock took only {}% of its samples, so time on the CPU is understated; lower -F",
                100 * ticks / due));
}

Summary Recorder::finish() {
  if (options_.holds) transcriber_->expect(probes_.open_holds());
  probes_.stop();
  end_time_ = monotonic_time();
  // Returns to the CPU still arrive. A task that is no longer away, and whose return has not, lost it.
  const bool returns_were_lost = probes_.counts().lost_returns > 0;
  const std::vector<lf_off_cpu_task> late_stacks = probes_.late_stacks();
  transcribe_until(std::numeric_limits<std::uint64_t>::max());
  for (const lf_off_cpu_task& stack : late_stacks) transcriber_->take(stack);
  transcriber_->intervals().finish(
      monotonic_time(), [&](std::uint32_t task) { return !returns_were_lost || probes_.is_away(task); },
      [&](Address lock) { return engine_.tracker().waited_for_since(lock); });
  transcriber_->write_open_holds();

  Summary result = summary();
  result.lost_task_records = sampling_.lost_task_records();
  result.skipped_forks = probes_.skipped_forks();
  result.skipped_syscalls = probes_.skipped_syscalls();
  const std::size_t written = warnings_.size();
  check_clock_kept_up(result.seen);
  for (const int cpu : hotplug_.finish())
    warnings_.push_back(
        formatted("CPU {} went offline or came online, and some of what ran there is missing", cpu));
  for (const auto& more : {engine_.tracker().warnings(), transcriber_->finish(), loss_warnings(result)})
    warnings_.insert(warnings_.end(), more.begin(), more.end());
  write_lost(result.lost);
  write_warnings_from(written);
  writer_->write(perfdata::Note{perfdata::note::duration, std::to_string(result.duration_ns)});
  writer_->finish();
  result.bytes = writer_->size();
  return result;
}

Summary Recorder::summary() const {
  const Counters filter = engine_.tracker().counters();
  const lf_recording& counts = probes_.counts();
  const Transcriber::Counts& written = transcriber_->counts();
  return {.duration_ns = (end_time_ != 0 ? end_time_ : monotonic_time()) - start_time_,
          .bytes = writer_->size(),
          .seen = filter.seen,
          .samples = written.samples,
          .intervals = written.intervals,
          .off_cpu_ns = off_cpu_ ? std::optional(written.off_cpu_ns) : std::nullopt,
          .holds = options_.holds ? std::optional(written.holds) : std::nullopt,
          .open_holds = written.open_holds,
          .unmatched_ends = counts.unmatched_ends,
          .holds_without_stack = written.holds_without_stack,
          .lost = counts.lost,
          .lost_without_ring = counts.lost_without_ring,
          .unended = transcriber_->intervals().dropped(),
          .undecided = filter.undecided + counts.undecided_switches,
          .missed = filter.missed,
          .throttled = counts.throttled,
          .stacks = transcriber_->stack_losses()};
}

}  // namespace lockfilter::record
