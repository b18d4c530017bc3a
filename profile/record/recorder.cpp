#include "profile/record/recorder.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include "kernel/clock.hpp"
#include "kernel/cpus.hpp"
#include "kernel/event_loop.hpp"
#include "kernel/losses.hpp"
#include "profile/record/event_filter.hpp"
#include "profile/record/probes.hpp"
#include "profile/record/running_maps.hpp"
#include "profile/record/sampling.hpp"
#include "profile/record/transcriber.hpp"

namespace lockfilter::record {
namespace {

using kernel::monotonic_time;
using kernel::Target;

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

const Target& checked(const Target& target) {
  check_exists(target);
  return target;
}

}  // namespace

// In the order in which they are set up.
struct Recorder::Parts {
  const Options options;
  const Target& target = checked(options.target);
  std::vector<std::string> warnings;
  std::vector<Event> events = parse_events(options.events, options.rate, warnings);
  const bool off_cpu = !options.on_cpu_only && std::ranges::any_of(events, [](const Event& event) {
    return event.nanoseconds.has_value();
  });
  const Kernel kernel = Kernel::running(options.system_map);
  Engine engine{compile_for_events(options.expression, kernel, events,
                                   {off_cpu, options.holds, options.shortest_hold != 0, options.stacks},
                                   warnings)};
  MatchedLocks locks{engine.plan()};
  kernel::Hotplug hotplug;
  Rings rings{hotplug.first_cpus(), options.stacks, options.stacks ? options.call_graph.copy_size : 0,
              options.ring_size};
  HoldStacks hold_stacks{options.holds && options.stacks};
  Probes probes{engine, options, events, rings, hold_stacks};
  const Sampling::Attach attach = [this](const Fd& event) { probes.attach(event); };
  Sampling sampling{target, events, rings, attach, warnings};

  std::optional<perfdata::Writer> writer;
  std::optional<Transcriber> transcriber;
  std::uint64_t start_time = 0, end_time = 0, lost_written = 0;
  /// A scan of the open holds, which waits for the ends of those that it came too late for.
  struct Snapshot {
    std::uint64_t start;
    std::vector<lf_off_cpu_task> holds;
    std::uint64_t end;
  };
  std::optional<Snapshot> hold_scan;

  explicit Parts(Options given) : options(std::move(given)) {
    if (target.is_system_wide() && off_cpu && engine.machine().pid_namespace().address != 0) {
      warnings.emplace_back(
          "tasks outside this PID namespace have no numbers and no user frames, and those that are already "
          "asleep are left out; run in the host's namespace to see them");
    }
  }

  void add_cpu(int cpu) {
    const Rings::Ring& ring = rings.add(cpu);
    probes.use(ring);
    sampling.add_cpu(ring, rings, events, attach);
  }

  void transcribe_until(std::uint64_t time);
  void write_warnings_from(std::size_t first);
  void write_lost(std::uint64_t total);
  void check_clock_kept_up(std::uint64_t ticks);
};

Recorder::Recorder(const Options& options) : parts_(std::make_unique<Parts>(options)) {}
Recorder::~Recorder() = default;

void Recorder::start(perfdata::Destination destination) {
  Parts& p = *parts_;
  perfdata::Contents contents{{}, p.options.stacks, p.options.command_line};
  for (const Event& event : p.events) contents.events.push_back(description_of(event));
  if (p.off_cpu) contents.events.push_back({std::string(perfdata::off_cpu_event_name), true});
  const Transcriber::OwnEvents own_events{p.events.size(),
                                          p.options.holds ? contents.events.size() : SIZE_MAX};
  if (p.options.holds) contents.events.push_back(perfdata::hold_event());
  p.writer.emplace(std::move(destination), std::move(contents));
  p.writer->write(perfdata::Note{perfdata::note::filter, p.engine.plan().text});

  p.transcriber.emplace(*p.writer, p.engine.machine(), p.locks, p.hold_stacks, own_events, p.options);
  if (!p.transcriber->kernel_frames().have_names()) {
    p.warnings.emplace_back(
        "kernel frames will have no names: /proc/kallsyms shows addresses only with CAP_SYSLOG");
  }
  for (perfdata::Mmap& mmap : read_running_maps(processes_of(p.target), p.warnings))
    p.transcriber->take(std::move(mmap));
  p.write_warnings_from(0);

  p.start_time = monotonic_time();
  p.sampling.start();
  p.engine.tracker().read_pthread_owners();
  for (const lf_off_cpu_task& away_task : p.probes.start()) p.transcriber->take(away_task);
  p.writer->flush();
}

void Recorder::Parts::write_warnings_from(std::size_t first) {
  for (const std::string& warning : std::span(warnings).subspan(first)) {
    writer->write(perfdata::Note{perfdata::note::warning, warning});
  }
}

std::optional<int> Recorder::collect(const std::vector<int>& fds) {
  Parts& p = *parts_;
  std::vector<int> watched = fds;
  for (const Rings::Ring& ring : p.rings.all()) watched.push_back(ring.with_stack.get());
  const std::set<int> readable = kernel::await_readable(watched, longest_wait);
  for (const int fd : fds) {
    if (readable.contains(fd)) return fd;
  }
  for (const int cpu : p.hotplug.take_arrivals()) kernel::open_unless_offline(cpu, [&] { p.add_cpu(cpu); });
  if (const std::uint64_t now = monotonic_time(); !p.hold_scan && p.transcriber->wants_open_holds(now))
    p.hold_scan = {now, p.probes.open_holds(), monotonic_time()};
  p.transcribe_until(monotonic_time() - settling_ns);
  p.write_lost(summary().lost);
  // A live reader looks for a file in the cache as soon as it hears of it.
  if (!p.transcriber->is_filling_cache()) p.writer->flush();
  return std::nullopt;
}

void Recorder::Parts::transcribe_until(std::uint64_t time) {
  const std::uint64_t reached =
      rings.drain(time, [this](const perfdata::Record& record) { transcriber->take(record); });
  if (!hold_scan || reached < hold_scan->end) return;
  transcriber->settle(hold_scan->holds, hold_scan->start);
  hold_scan.reset();
}

void Recorder::Parts::write_lost(std::uint64_t total) {
  if (total > lost_written) writer->write(perfdata::Lost{total - std::exchange(lost_written, total), true});
}

// A timer that is late skips ticks without a word. It can be told only where no CPU time is left out on
// purpose.
void Recorder::Parts::check_clock_kept_up(std::uint64_t ticks) {
  const bool is_one_clock = events.size() == 1 && events[0].nanoseconds && events[0].attr.freq == 0;
  if (!is_one_clock || target.is_system_wide() || !target.cpus.empty() || !target.cgroups.empty()) return;
  if (events[0].attr.exclude_user != 0 || events[0].attr.exclude_kernel != 0) return;
  const std::uint64_t due = sampling.total_count() / events[0].attr.sample_period;
  if (due < 1000 || ticks > due * 3 / 4) return;
  warnings.push_back(
      formatted("the clock took only {}% of its samples, so time on the CPU is understated; lower -F",
                100 * ticks / due));
}

bool Recorder::target_has_gone() { return parts_->sampling.target_has_gone(); }

Summary Recorder::finish() {
  Parts& p = *parts_;
  if (p.options.holds) p.transcriber->expect(p.probes.open_holds());
  p.probes.stop();
  p.end_time = monotonic_time();
  // Returns to the CPU still arrive. A task that is no longer away, and whose return has not, lost it.
  const bool returns_were_lost = p.probes.counts().lost_returns > 0;
  const std::vector<lf_off_cpu_task> late_stacks = p.probes.late_stacks();
  p.transcribe_until(std::numeric_limits<std::uint64_t>::max());
  for (const lf_off_cpu_task& stack : late_stacks) p.transcriber->take(stack);
  p.transcriber->intervals().finish(
      monotonic_time(), [&](std::uint32_t task) { return !returns_were_lost || p.probes.is_away(task); },
      [&](Address lock) { return p.engine.tracker().waited_for_since(lock); });
  p.transcriber->write_open_holds();

  Summary result = summary();
  result.lost_task_records = p.sampling.lost_task_records();
  result.skipped_forks = p.probes.skipped_forks();
  result.skipped_syscalls = p.probes.skipped_syscalls();
  const std::size_t written = p.warnings.size();
  p.check_clock_kept_up(result.seen);
  for (const int cpu : p.hotplug.finish())
    p.warnings.push_back(
        formatted("CPU {} went offline or came online, and some of what ran there is missing", cpu));
  for (const auto& more : {p.engine.tracker().warnings(), p.transcriber->finish(), loss_warnings(result)})
    p.warnings.insert(p.warnings.end(), more.begin(), more.end());
  p.write_lost(result.lost);
  p.write_warnings_from(written);
  p.writer->write(perfdata::Note{perfdata::note::duration, std::to_string(result.duration_ns)});
  p.writer->finish();
  result.bytes = p.writer->size();
  return result;
}

Summary Recorder::summary() const {
  Parts& p = *parts_;
  const Counters filter = p.engine.tracker().counters();
  const lf_recording& probes = p.probes.counts();
  const Transcriber::Counts& written = p.transcriber->counts();
  return {.duration_ns = (p.end_time != 0 ? p.end_time : monotonic_time()) - p.start_time,
          .bytes = p.writer->size(),
          .seen = filter.seen,
          .samples = written.samples,
          .intervals = written.intervals,
          .off_cpu_ns = p.off_cpu ? std::optional(written.off_cpu_ns) : std::nullopt,
          .holds = p.options.holds ? std::optional(written.holds) : std::nullopt,
          .open_holds = written.open_holds,
          .unmatched_ends = probes.unmatched_ends,
          .holds_without_stack = written.holds_without_stack,
          .lost = probes.lost,
          .lost_without_ring = probes.lost_without_ring,
          .unended = p.transcriber->intervals().dropped(),
          .undecided = filter.undecided + probes.undecided_switches,
          .missed = filter.missed,
          .throttled = probes.throttled,
          .stacks = p.transcriber->stack_losses()};
}

const std::vector<std::string>& Recorder::warnings() const { return parts_->warnings; }

}  // namespace lockfilter::record
