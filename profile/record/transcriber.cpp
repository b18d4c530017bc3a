#include "profile/record/transcriber.hpp"

#include <algorithm>
#include <cstring>
#include <limits>
#include <utility>

#include "profile/perfdata/bytes.hpp"

namespace lockfilter::record {

using perfdata::State;
static_assert(LF_SLEEPING == int(State::sleeping) && LF_PREEMPTED == int(State::preempted) &&
              LF_THROTTLED == int(State::throttled));
static_assert(LF_UNKNOWN == int(perfdata::Waited::unknown) && LF_TRUE == int(perfdata::Waited::yes));

namespace {

perfdata::Sample sample_of(const lf_off_cpu_task& away_task) {
  return {.pid = static_cast<std::int32_t>(away_task.pid),
          .tid = static_cast<std::int32_t>(away_task.tid),
          .cpu = away_task.cpu,
          .time = away_task.time,
          .in_kernel = true};
}

}  // namespace

Transcriber::Transcriber(perfdata::Writer& writer, const LiveMachine& machine, MatchedLocks& locks,
                         HoldStacks& hold_stacks, OwnEvents events, const Options& options)
    : writer_(writer),
      locks_(locks),
      hold_stacks_(hold_stacks),
      events_(events),
      stacks_(options.stacks),
      processes_(!options.no_build_id_cache),
      callchains_(options.call_graph),
      cgroups_(machine),
      intervals_([this](const KeptSample& kept) { offer(kept, kept.sample.time - kept.sample.period); }) {
  if (options.shortest_hold != 0)
    long_holds_.emplace(options.shortest_hold, [this](const KeptSample& kept) { write(kept); });
  kernel_frames_.introduce_kernel(writer_);
}

void Transcriber::take(const perfdata::Record& record) {
  if (const auto* sample = std::get_if<perfdata::Sample>(&record)) {
    if (sample->raw.size() < sizeof(lf_kept)) return take_return(*sample);
    perfdata::Cursor output(sample->raw);
    const auto fields = output.get<lf_kept>();
    if ((fields.flags & (LF_HAS_GOT_WAITER | LF_IS_ITS_STACK)) != 0)
      return take(perfdata::Cursor(sample->raw).get<lf_off_cpu_task>());
    perfdata::Sample from_ring = *sample;
    from_ring.raw = output.rest();
    fields.flags != 0 ? keep_hold(from_ring, fields, false) : keep(from_ring, fields);
  } else if (const auto* cgroup = std::get_if<perfdata::Cgroup>(&record)) {
    cgroups_.add(cgroup->id, std::string(cgroup->path));
  } else {
    std::visit(
        [this](const auto& update) {
          if constexpr (requires { processes_.add(update); }) processes_.add(update);
        },
        record);
  }
}

void Transcriber::take(const lf_off_cpu_task& away_task) {
  std::vector<std::uint64_t> callchain{PERF_CONTEXT_KERNEL};
  callchain.insert(callchain.end(), away_task.frames, away_task.frames + away_task.depth);
  if (away_task.kept.flags == LF_IS_ITS_STACK) {
    KeptSample* kept = intervals_.start_of(away_task.kept.task);
    if (!kept) return;
    kept->callchain = std::move(callchain);
    return trim_off_cpu_stack(*kept);
  }
  perfdata::Sample sample = sample_of(away_task);
  sample.callchain = callchain;
  keep(sample, away_task.kept);
}

void Transcriber::settle(const std::vector<lf_off_cpu_task>& open_holds, std::uint64_t time) {
  if (!long_holds_) return;
  for (const lf_off_cpu_task& hold : open_holds)
    long_holds_->note(hold.kept.task, hold.kept.from, hold.kept.until);
  long_holds_->settle(time);
}

void Transcriber::expect(const std::vector<lf_off_cpu_task>& open_holds) {
  for (const lf_off_cpu_task& hold : open_holds) open_holds_[{hold.kept.task, hold.kept.from}] = hold;
}

void Transcriber::write_open_holds() {
  for (const auto& [key, hold] : std::exchange(open_holds_, {})) keep_hold(sample_of(hold), hold.kept, true);
  settle({}, std::numeric_limits<std::uint64_t>::max());
}

void Transcriber::take_return(const perfdata::Sample& from_ring) {
  const auto update = perfdata::Cursor(from_ring.raw).get<lf_return>();
  if (update.unseen != 0) {
    intervals_.resume_unseen(update.task, from_ring.time, update.waited_for_since, update.cpu_time);
  } else if (update.state == LF_RUNNING) {
    intervals_.resume(update.task, from_ring.time, update.waited_for_since, update.throttle_clock);
  } else {
    intervals_.wake(update.task, from_ring.time, static_cast<State>(update.state), update.throttle_clock);
  }
}

void Transcriber::describe(const perfdata::Sample& from_ring, const lf_kept& fields) {
  const bool is_running = fields.state == LF_RUNNING;
  kept_.sample = {.event = is_running ? fields.event : events_.off_cpu,
                  .pid = from_ring.pid,
                  .tid = from_ring.tid,
                  .cpu = from_ring.cpu,
                  .time = from_ring.time,
                  .period = fields.period,
                  .ip = from_ring.ip,
                  .address = fields.address,
                  .cgroup = fields.cgroup,
                  .in_kernel = from_ring.in_kernel,
                  .hold = {{},
                           fields.lock == LF_RCU_ADDRESS ? 0 : fields.lock,
                           static_cast<State>(fields.state),
                           fields.activity}};
  kept_.comm.assign(fields.comm, ::strnlen(fields.comm, sizeof fields.comm));
  kept_.lock = locks_.name_of(fields);
  kept_.lock_without_waiter = fields.lock_without_waiter;
  kept_.from = fields.from;
  kept_.until = fields.until;
  kept_.throttle_clock = fields.throttle_clock;
  kept_.task = fields.task;
  kept_.raw = is_running ? from_ring.raw : "";
  if (stacks_) {
    const bool sampled = from_ring.ip != 0;
    callchains_.make(from_ring, processes_.files().find(from_ring.pid), sampled, kept_.callchain);
  } else {
    kept_.callchain.assign(from_ring.callchain.begin(), from_ring.callchain.end());
  }
  processes_.find_mappings(kept_);
}

void Transcriber::keep(const perfdata::Sample& from_ring, const lf_kept& fields) {
  describe(from_ring, fields);
  if (fields.state == LF_RUNNING) return offer(kept_, from_ring.time);
  trim_off_cpu_stack(kept_);
  intervals_.leave(fields.task, kept_);
}

// The kernel's part of the ring's stack is that of the release, and so is replaced.
void Transcriber::keep_hold(perfdata::Sample from_ring, const lf_kept& fields, bool is_open) {
  open_holds_.erase({fields.task, fields.from});
  const std::vector<std::uint64_t>& frames = hold_stacks_.frames_of(fields.stack, kernel_frames_);
  const auto user_part = std::ranges::find(from_ring.callchain, std::uint64_t{PERF_CONTEXT_USER});
  std::vector<std::uint64_t> callchain{PERF_CONTEXT_KERNEL};
  callchain.insert(callchain.end(), frames.begin(), frames.end());
  callchain.insert(callchain.end(), user_part, from_ring.callchain.end());
  from_ring.callchain = callchain;
  if ((fields.flags & LF_IS_IN_SAME_CALL) == 0) from_ring.ip = 0;
  describe(from_ring, fields);

  kept_.sample.event = events_.hold;
  kept_.sample.cpu = fields.cpu;
  kept_.sample.in_kernel = true;
  kept_.sample.time = fields.until;
  kept_.sample.period = fields.until - fields.from;
  kept_.sample.ip = frames.empty() ? 0 : frames.front();
  kept_.raw.clear();
  perfdata::append(kept_.raw, perfdata::HoldFields{.start = fields.from,
                                                   .waited = perfdata::Waited{fields.has_waiters},
                                                   .is_open = is_open,
                                                   .is_nested = (fields.flags & LF_IS_NESTED) != 0});
  counts_.open_holds += is_open;
  counts_.holds_without_stack += stacks_ && frames.empty();
  offer(kept_, fields.from);
  if (long_holds_) long_holds_->note(fields.task, fields.from, fields.until);
}

void Transcriber::offer(const KeptSample& kept, std::uint64_t start) {
  long_holds_ ? long_holds_->add(kept, start) : write(kept);
}

std::vector<std::string> Transcriber::finish() {
  std::vector<std::string> warnings = callchains_.warnings();
  std::ranges::copy(processes_.files().finish(), std::back_inserter(warnings));
  return warnings;
}

// The stack starts in our own hook, so it is cut back to the scheduler. With no stacks in the recording, the
// one address is where the task called the scheduler from.
void Transcriber::trim_off_cpu_stack(KeptSample& kept) const {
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
  sample.raw = kept.raw;
  if (stacks_) sample.callchain = kept.callchain;
  processes_.introduce(kept, writer_);
  kernel_frames_.introduce(sample, writer_);
  if (cgroups_written_.insert(sample.cgroup).second) {
    if (const std::string& path = cgroups_.path_of(sample.cgroup); !path.empty())
      writer_.write(perfdata::Cgroup{sample.cgroup, path});
  }
  writer_.write(sample);

  if (sample.event == events_.hold) {
    ++counts_.holds;
  } else if (sample.hold.state == State::running) {
    ++counts_.samples;
  } else {
    ++counts_.intervals;
    counts_.off_cpu_ns += sample.period;
  }
}

}  // namespace lockfilter::record
