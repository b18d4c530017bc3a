#include "profile/record/transcriber.hpp"

#include <algorithm>
#include <cstring>

#include "profile/perfdata/bytes.hpp"
#include "profile/record/rings.hpp"

namespace lockfilter::record {

using perfdata::State;
static_assert(LF_SLEEPING == int(State::sleeping) && LF_PREEMPTED == int(State::preempted) &&
              LF_THROTTLED == int(State::throttled));

Transcriber::Transcriber(perfdata::Writer& writer, const LiveMachine& machine, MatchedLocks& locks,
                         std::size_t off_cpu_event, const Options& options)
    : writer_(writer),
      locks_(locks),
      off_cpu_event_(off_cpu_event),
      stacks_(options.stacks),
      processes_(!options.no_build_id_cache),
      callchains_(options.call_graph),
      cgroups_(machine),
      intervals_([this](const KeptSample& kept) { write(kept); }) {
  kernel_frames_.introduce_kernel(writer_);
}

void Transcriber::take(const perfdata::Record& record) {
  if (const auto* sample = std::get_if<perfdata::Sample>(&record)) {
    if (sample->event == Rings::without_stack) return take_return(*sample);
    perfdata::Cursor output(sample->raw);
    const auto fields = output.get<lf_kept>();
    perfdata::Sample from_ring = *sample;
    from_ring.raw = output.rest();
    keep(from_ring, fields);
  } else if (const auto* cgroup = std::get_if<perfdata::Cgroup>(&record)) {
    cgroups_.add(cgroup->id, std::string(cgroup->path));
  } else {
    std::visit(
        [this](const auto& news) {
          if constexpr (requires { processes_.add(news); }) processes_.add(news);
        },
        record);
  }
}

void Transcriber::take(const lf_absent& absent) {
  std::vector<std::uint64_t> callchain{PERF_CONTEXT_KERNEL};
  callchain.insert(callchain.end(), absent.frames, absent.frames + absent.depth);
  keep({.pid = static_cast<std::int32_t>(absent.pid),
        .tid = static_cast<std::int32_t>(absent.tid),
        .cpu = absent.cpu,
        .time = absent.time,
        .in_kernel = true,
        .callchain = callchain},
       absent.kept);
}

void Transcriber::take_return(const perfdata::Sample& from_ring) {
  const auto news = perfdata::Cursor(from_ring.raw).get<lf_return>();
  if (news.unseen != 0) {
    intervals_.drop(news.task);
  } else if (news.state == LF_RUNNING) {
    intervals_.resume(news.task, from_ring.time, news.waited_for_since);
  } else {
    intervals_.wake(news.task, from_ring.time, static_cast<State>(news.state));
  }
}

void Transcriber::keep(const perfdata::Sample& from_ring, const lf_kept& fields) {
  const bool is_running = fields.state == LF_RUNNING;
  kept_.sample = {.event = is_running ? fields.event : off_cpu_event_,
                  .pid = from_ring.pid,
                  .tid = from_ring.tid,
                  .cpu = from_ring.cpu,
                  .time = from_ring.time,
                  .period = fields.period,
                  .ip = from_ring.ip,
                  .address = fields.address,
                  .cgroup = fields.cgroup,
                  .in_kernel = from_ring.in_kernel,
                  .raw = is_running ? from_ring.raw : "",
                  .hold = {{},
                           fields.lock == LF_RCU_ADDRESS ? 0 : fields.lock,
                           static_cast<State>(fields.state),
                           fields.activity}};
  kept_.comm.assign(fields.comm, ::strnlen(fields.comm, sizeof fields.comm));
  kept_.lock = locks_.name_of(fields);
  kept_.lock_without_waiter = fields.lock_without_waiter;
  take_stack(from_ring, kept_);
  if (is_running) return write(kept_);
  trim_stack_of_absence(kept_);
  intervals_.leave(fields.task, kept_);
}

void Transcriber::take_stack(const perfdata::Sample& from_ring, KeptSample& kept) {
  if (stacks_) {
    const bool sampled = from_ring.ip != 0;
    callchains_.make(from_ring, processes_.files().find(from_ring.pid), sampled, kept.callchain);
  } else {
    kept.callchain.assign(from_ring.callchain.begin(), from_ring.callchain.end());
  }
}

std::vector<std::string> Transcriber::finish() {
  std::vector<std::string> warnings = callchains_.warnings();
  std::ranges::copy(processes_.files().finish(), std::back_inserter(warnings));
  return warnings;
}

// The stack starts in our own hook, so it is cut back to the scheduler. With no stacks in the recording, the
// one address is where the task called the scheduler from.
void Transcriber::trim_stack_of_absence(KeptSample& kept) const {
  std::vector<std::uint64_t>& chain = kept.callchain;
  if (chain.size() < 2 || chain[0] != PERF_CONTEXT_KERNEL) return;
  const auto in_scheduler = [this](std::uint64_t address) { return kernel_frames_.is_in_scheduler(address); };
  // A scanned task's stack has neither hook nor scheduler at its top, and has no address of its own yet.
  if (const auto top = std::ranges::find_if(chain, in_scheduler); top != chain.end() && kept.sample.ip != 0) {
    chain.erase(chain.begin() + 1, top);
  }
  const auto caller = std::find_if_not(chain.begin() + 1, chain.end(), in_scheduler);
  kept.sample.ip = stacks_ || caller == chain.end() || *caller >= PERF_CONTEXT_MAX ? chain[1] : *caller;
}

void Transcriber::write(const KeptSample& kept) {
  perfdata::Sample sample = kept.sample;
  sample.hold.lock = kept.lock;
  if (stacks_) sample.callchain = kept.callchain;
  processes_.introduce(sample, kept.comm, writer_);
  kernel_frames_.introduce(sample, writer_);
  if (cgroups_written_.insert(sample.cgroup).second) {
    if (const std::string& path = cgroups_.path_of(sample.cgroup); !path.empty())
      writer_.write(perfdata::Cgroup{sample.cgroup, path});
  }
  writer_.write(sample);

  if (sample.hold.state == State::running) {
    ++counts_.samples;
  } else {
    ++counts_.intervals;
    counts_.off_cpu_ns += sample.period;
  }
}

}  // namespace lockfilter::record
