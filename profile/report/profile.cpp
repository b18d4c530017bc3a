#include "profile/report/profile.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <bit>
#include <map>
#include <tuple>
#include <unordered_set>
#include <utility>

#include "base/text.hpp"
#include "profile/perfdata/own_fields.hpp"
#include "profile/perfdata/reader.hpp"
#include "profile/report/causes.hpp"
#include "profile/report/grouping.hpp"
#include "profile/report/holds.hpp"
#include "profile/report/symbolizer.hpp"

namespace lockfilter::report {
namespace {

struct StackHash {
  std::size_t operator()(const Stack& stack) const {
    return std::hash<std::string_view>{}(
        {reinterpret_cast<const char*>(stack.data()), stack.size() * sizeof(void*)});
  }
};

struct Storage {
  std::set<Frame> frames;
  std::unordered_set<Stack, StackHash> stacks;
  std::map<std::string, std::string, std::less<>> printable_texts;

  std::string_view intern(std::string_view bytes) {
    const auto found = printable_texts.find(bytes);
    return (found != printable_texts.end() ? found : printable_texts.emplace(bytes, printable(bytes)).first)
        ->second;
  }
};

bool is_off_cpu(const perfdata::Event& event) { return event.name.starts_with(perfdata::off_cpu_event_name); }

bool is_hold(const perfdata::Event& event) {
  return perfdata::is_ours(event.attr) && event.name == perfdata::hold_event_name;
}

constexpr std::pair<std::uint64_t, std::string_view> unshown_parts[] = {
    {PERF_SAMPLE_STACK_USER, "user stacks that perf copied with --call-graph dwarf are not unwound"},
    {PERF_SAMPLE_BRANCH_STACK, "branch records, and the user stacks of --call-graph lbr, are left out"},
    {PERF_SAMPLE_AUX, "the hardware traces in samples are left out"},
    {~perfdata::known_sample_types,
     "the samples have fields that are newer than this lockfilter, which are left out"}};

std::string describe_unread(std::uint32_t type) {
  if (type == perfdata::auxtrace_record) return "of a hardware trace";
  if (type == perfdata::stat_record || type == perfdata::schedstat_record) return "of counts, not of samples";
  return formatted("of type {}, which is newer than this lockfilter", type);
}

/// Takes a recording's records, one overload for each kind.
class Tally {
 public:
  Tally(const perfdata::Reader& reader, const Naming& naming, const SampleSink& sink)
      : reader_(reader), sink_(sink), symbolizer_(storage_->frames, naming) {
    comms_[0] = "swapper";
  }

  void operator()(const perfdata::Sample& sample) {
    const perfdata::Event& event = reader_.events()[sample.event];
    symbolizer_.symbolize(sample, stack_);
    Row row{{.comm = "[unknown]", .pid = sample.pid, .tid = sample.tid}, 1, sample.period};
    row.stack = &*storage_->stacks.insert(stack_).first;
    if (!sample.hold.lock.empty()) row.lock = storage_->intern(sample.hold.lock);
    if (const auto comm = comms_.find(sample.tid); comm != comms_.end()) row.comm = comm->second;
    if (const auto cgroup = cgroups_.find(sample.cgroup); cgroup != cgroups_.end())
      row.cgroup = cgroup->second;
    // perf does not record why a task was off the CPU.
    if (perfdata::is_ours(event.attr) || !is_off_cpu(event)) row.state = sample.hold.state;
    explain(row, sample.hold.activity);
    TimedSample timed{row, event.name, sample.time,
                      perfdata::period_is_time(event.attr) || is_off_cpu(event)};
    if (is_hold(event)) {
      const auto fields = perfdata::Cursor(sample.raw).get<perfdata::HoldFields>();
      timed.hold_start = fields.start;
      row.state.reset();  // A hold has many of each.
      row.cause = {};
      holds_.add_hold(row, sample.ip != 0, fields);
    } else if (perfdata::period_is_time(event.attr) && std::ranges::any_of(reader_.events(), is_hold)) {
      holds_.add_sample(row, sample.time);
    }
    rows_of_event_[sample.event].add(row);
    if (sink_) sink_(timed);
  }
  void operator()(const perfdata::Comm& comm) {
    comms_[comm.tid] = storage_->intern(comm.name);
    if (comm.exec) symbolizer_.exec(comm.pid);
  }
  void operator()(const perfdata::Fork& fork) {
    const auto parent = comms_.find(fork.parent_tid);
    if (parent != comms_.end() && fork.parent_tid != 0)
      comms_.insert_or_assign(fork.tid, std::string_view(parent->second));
    symbolizer_.add(fork);
  }
  void operator()(const perfdata::Mmap& mmap) { symbolizer_.add(mmap); }
  void operator()(const perfdata::KernelSymbol& symbol) { symbolizer_.add(symbol); }
  void operator()(const perfdata::BuildId& file) { symbolizer_.add(file); }
  void operator()(const perfdata::Cgroup& cgroup) { cgroups_[cgroup.id] = storage_->intern(cgroup.path); }
  void operator()(const perfdata::Lost& lost) {
    (lost.in_ring ? lost_in_rings_ : lost_by_events_) += lost.count;
  }
  void operator()(const perfdata::Throttle&) { ++throttles_; }
  void operator()(const perfdata::Note& note) {
    if (note.key == perfdata::note::filter) profile_.filter = printable(note.value);
    if (note.key == perfdata::note::warning) profile_.warnings.push_back(printable(note.value));
    if (note.key == perfdata::note::duration) profile_.duration_ns = parse_unsigned(note.value);
    if (const auto words = split(note.value, ' '); note.key == perfdata::note::started && words.size() == 2) {
      symbolizer_.note_start(parse_unsigned(words[0]).value_or(0),
                             std::chrono::nanoseconds(parse_unsigned(words[1]).value_or(0)));
    }
  }
  void operator()(const perfdata::Exit&) {}  // A task's last samples may follow.
  void operator()(const perfdata::Unread& record) { ++unread_[record.type]; }
  void operator()(const perfdata::DeferredCallchain&) {}  // The reader has used it.
  void operator()(std::monostate) {}

  Profile finish(const std::string& name) && {
    add_metrics();
    profile_.lost = std::max(lost_in_rings_, lost_by_events_);
    add_warnings(name);
    profile_.storage = storage_;
    return std::move(profile_);
  }

 private:
  void explain(Row& row, const lf_activity& activity) {
    const State state = row.state.value_or(State::sleeping);
    const auto [known, is_new] =
        explanations_.try_emplace({row.stack, state, std::bit_cast<std::uint64_t>(activity)});
    if (is_new) {
      std::vector<std::string_view> kernel;
      for (const Frame* frame : *row.stack) {
        if (frame->in_kernel) kernel.push_back(frame->function);
      }
      known->second = {storage_->intern(operation_of(activity, kernel).text()),
                       name_of(cause_of(state, activity, kernel))};
    }
    std::tie(row.operation, row.cause) = known->second;
  }

  /// The event whose metric the samples of `event` go to.
  std::size_t metric_event(std::size_t event) const {
    const auto& events = reader_.events();
    if (!is_off_cpu(events[event])) return event;
    const auto clock = std::ranges::find_if(events, perfdata::period_is_time, &perfdata::Event::attr);
    return clock == events.end() ? event : clock - events.begin();
  }

  void add_metrics() {
    std::map<std::size_t, std::string> names;
    for (auto& [event, rows] : rows_of_event_) {
      const std::size_t leader = metric_event(event);
      if (leader == event) continue;
      for (const Row& row : std::exchange(rows, {}).sorted()) rows_of_event_[leader].add(row);
      names[leader] = "+" + reader_.events()[event].name;
    }
    for (auto& [index, rows] : rows_of_event_) {
      const perfdata::Event& event = reader_.events()[index];
      Metric metric{printable(event.name + names[index]),
                    perfdata::period_is_time(event.attr) || is_off_cpu(event)};
      metric.rows = std::move(rows).sorted();
      for (const Row& row : metric.rows) {
        metric.samples += row.samples;
        metric.weight += row.weight;
      }
      if (is_hold(event)) std::exchange(holds_, {}).finish(metric);
      profile_.samples += metric.samples;
      if (metric.samples > 0) profile_.metrics.push_back(std::move(metric));
    }
  }

  void add_warnings(const std::string& name) {
    std::vector<std::string>& warnings = profile_.warnings;
    const auto any_event = [this](auto test) {
      return std::ranges::any_of(reader_.events(), test, &perfdata::Event::attr);
    };
    const bool ours = any_event(perfdata::is_ours);
    if (reader_.truncated() || (ours && !profile_.duration_ns)) {
      warnings.push_back(name + " is truncated: this is what it holds up to where it ends");
    }
    // A recording of ours that ended in order has given its losses in its own warnings.
    if (profile_.lost > 0 && !profile_.duration_ns) {
      warnings.push_back(formatted("{} records were lost while recording", profile_.lost));
    }
    if (throttles_ > 0) warnings.push_back(formatted("the kernel throttled sampling {} times", throttles_));
    for (const auto& [sample_types, warning] : unshown_parts) {
      if (any_event([types = sample_types](const perf_event_attr& attr) {
            return (attr.sample_type & types) != 0;
          }))
        warnings.emplace_back(warning);
    }
    for (const auto& [type, count] : unread_)
      warnings.push_back(
          formatted("left out {} records {}; perf itself reads them", count, describe_unread(type)));
    for (std::string& warning : symbolizer_.warnings()) warnings.push_back(std::move(warning));
  }

  const perfdata::Reader& reader_;
  const SampleSink& sink_;
  std::shared_ptr<Storage> storage_ = std::make_shared<Storage>();
  Symbolizer symbolizer_;
  Stack stack_;
  std::unordered_map<std::int32_t, std::string_view> comms_;
  std::unordered_map<std::uint64_t, std::string_view> cgroups_;
  std::map<std::tuple<const Stack*, State, std::uint64_t>, std::pair<std::string_view, std::string_view>>
      explanations_;
  std::map<std::size_t, RowSums> rows_of_event_;
  HoldTally holds_;
  std::uint64_t lost_in_rings_ = 0, lost_by_events_ = 0, throttles_ = 0;
  std::map<std::uint32_t, std::uint64_t> unread_;  ///< By type of record.
  Profile profile_;
};

}  // namespace

std::string Frame::label() const {
  return line == 0 ? function : formatted("{} ({}:{})", function, source.substr(source.rfind('/') + 1), line);
}

Profile read_profile(int fd, const std::string& name, Naming naming, std::string_view start,
                     const SampleSink& sink) {
  if (struct stat file{}; ::fstat(fd, &file) == 0 && S_ISREG(file.st_mode)) {
    naming.recording_ended =
        std::chrono::seconds{file.st_mtim.tv_sec} + std::chrono::nanoseconds{file.st_mtim.tv_nsec};
  }
  perfdata::Reader reader(fd, name, start);
  Tally tally(reader, naming, sink);
  reader.read([&tally](const perfdata::Record& record) { std::visit(tally, record); });
  return std::move(tally).finish(name);
}

}  // namespace lockfilter::report
