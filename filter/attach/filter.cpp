// Filter and Attachment: puts the engine on someone else's perf events.
#include <map>
#include <set>

#include "base/errors.hpp"
#include "base/perf_event_open.hpp"
#include "filter/attach/engine.hpp"
#include "filter/attach/gate.hpp"
#include "filter/attach/perf_event.hpp"
#include "filter/compile/event_check.hpp"
#include "filter/compile/internals.hpp"
#include "kallsyms/features.hpp"
// The skeleton uses the types of the headers above.
#include <filter.skel.h>

namespace lockfilter {

struct Filter::State {
  Engine engine;
  std::map<bpf_prog_type, SkeletonPtr<filter_bpf>> loaded;
  std::vector<std::string> warnings;
  std::vector<std::weak_ptr<const Gate>> tracepoint_gates;

  /// The filter as a program of that type, loaded on first use.
  int program(bpf_prog_type type) {
    const auto entry_of = [type](const filter_bpf& skeleton) {
      if (type == BPF_PROG_TYPE_PERF_EVENT) return skeleton.progs.lf_on_overflow;
      return type == BPF_PROG_TYPE_KPROBE ? skeleton.progs.lf_on_probe : skeleton.progs.lf_on_tracepoint;
    };
    if (!loaded.contains(type)) {
      auto skeleton = open_skeleton<filter_bpf>("the filter", engine.machine().kernel().try_types());
      bpf_program__set_autoload(entry_of(*skeleton), true);
      engine.prepare(skeleton->obj);
      load_skeleton(skeleton, "the filter");
      loaded.emplace(type, std::move(skeleton));
    }
    return bpf_program__fd(entry_of(*loaded.at(type)));
  }

  void warn(std::string warning) { add_once(warnings, std::move(warning)); }
};

struct Attachment::State {
  std::shared_ptr<Internals::FilterState> filter;
  AttachOptions options;
  std::map<bpf_prog_type, std::shared_ptr<const Gate>> gates;
  std::vector<Fd> links;
  std::set<std::uint64_t> tracepoints;
  bool may_have_copies = false;

  ~State() {
    if (!may_have_copies) return;
    for (const auto& entry : gates) entry.second->open_wide();
  }

  Fd link(bpf_prog_type type, int perf_fd, std::uint64_t cookie = 0) {
    if (!gates.contains(type)) {
      const auto& gate = gates[type] = std::make_shared<Gate>(type, filter->program(type));
      if (type == BPF_PROG_TYPE_TRACEPOINT) filter->tracepoint_gates.emplace_back(gate);
    }
    return gates.at(type)->attach(perf_fd, cookie);
  }

  void keep(Fd link) {
    if (!link && errno == EEXIST) {
      throw Error(ErrorKind::failure, "the event already has a BPF program",
                  "stop the other lockfilter, or move perf's --filter into this filter");
    }
    if (!link) throw errno_error("cannot attach to the event");
    links.push_back(std::move(link));
  }

  void check_copies(const PerfEvent& event) const {
    const std::size_t copies = event.attr().inherit ? event.unfiltered_copies() : 0;
    if (copies == 0) return;
    if (!options.allow_unfiltered) {
      throw InheritedCopies(formatted("the event has {} inherited {}, which no filter can reach", copies,
                                      copies == 1 ? "copy" : "copies"));
    }
    filter->warn(
        "some tasks inherited the event before the attach, so the recording has unfiltered samples too");
  }

  /// A tracepoint has one list of programs for all its events. Ours goes there through an event that
  /// nothing inherits, since the exit of a task with a copy would take it off again.
  void add_tracepoint(const perf_event_attr& attr) {
    if (!options.shared_tracepoints) {
      throw usage_error(
          "a filter on a tracepoint would apply to every recording of it on this machine",
          "use lockfilter record -e, which disturbs no other, or accept that with --shared-tracepoints");
    }
    if (tracepoints.contains(attr.config)) return;
    const Fd event = perf_event_open({.type = attr.type, .config = attr.config, .disabled = 1}, 0, -1);
    if (!event) throw event_error(errno, "cannot open the tracepoint");
    const LiveMachine& machine = filter->engine.machine();
    const unsigned own_rcu_trace_levels =
        PerfEvent(machine, event.get()).is_on_syscall()
            ? kallsyms::rcu_trace_levels_of_syscall_tracepoints(machine.kernel().types())
            : 0;
    Fd attached = link(BPF_PROG_TYPE_TRACEPOINT, event.get(), own_rcu_trace_levels);
    if (!attached && errno == EINVAL) attached = link(BPF_PROG_TYPE_KPROBE, event.get());  // A tracefs probe.
    keep(std::move(attached));
    tracepoints.insert(attr.config);
    filter->warn(
        "every recording of that tracepoint on this machine is filtered, and the counts are the machine's");
  }

  void add(int perf_fd) {
    const PerfEvent event(filter->engine.machine(), perf_fd);
    check_wholly_filterable(event.attr(), event.pmu());
    if (!is_sampling_event(event.attr())) throw TakesNoSamples();
    const bool overflows = event.source() == PerfEvent::Source::overflow;
    const auto warnings = check_event(filter->engine.plan(), event.attr(), !overflows);
    if (event.source() == PerfEvent::Source::shared_tracepoint) {
      add_tracepoint(event.attr());
    } else {
      Fd attached = link(overflows ? BPF_PROG_TYPE_PERF_EVENT : BPF_PROG_TYPE_KPROBE, perf_fd);
      may_have_copies |= event.attr().inherit != 0;
      if (attached) check_copies(event);  // Only now can no more unfiltered ones appear.
      keep(std::move(attached));
    }
    for (const std::string& warning : warnings) filter->warn(warning);
  }
};

Attachment Internals::attachment(std::unique_ptr<AttachmentState> state) {
  return Attachment(std::move(state));
}

void Internals::detach_lazily(Attachment& attachment) { attachment.state_->may_have_copies = false; }

Attachment::Attachment(std::unique_ptr<State> state) : state_(std::move(state)) {}
Attachment::Attachment(Attachment&&) noexcept = default;
Attachment& Attachment::operator=(Attachment&&) noexcept = default;
Attachment::~Attachment() = default;
void Attachment::add(int perf_fd) { state_->add(perf_fd); }

Filter::Filter(const Program& program) : state_(new State{Engine(program)}) {
  state_->program(BPF_PROG_TYPE_PERF_EVENT);
}
Filter::Filter(Filter&&) noexcept = default;
Filter& Filter::operator=(Filter&&) noexcept = default;
Filter::~Filter() = default;

Attachment Filter::attach(int perf_fd, AttachOptions options) {
  auto state = std::make_unique<Internals::AttachmentState>();
  state->filter = state_;
  state->options = options;
  state->add(perf_fd);
  return Internals::attachment(std::move(state));
}

Counters Filter::counters() const { return state_->engine.tracker().counters(); }

std::vector<std::string> Filter::warnings() const {
  std::vector<std::string> warnings = state_->warnings;
  for (const auto& weak : state_->tracepoint_gates) {
    if (const auto gate = weak.lock(); gate && gate->skipped_runs() > 0)
      add_once(warnings,
               "the kernel skipped the filter for some of a tracepoint's samples, which it kept or dropped "
               "unseen");
  }
  for (std::string& warning : state_->engine.tracker().warnings()) warnings.push_back(std::move(warning));
  return warnings;
}

}  // namespace lockfilter
