#include "profile/blame/investigation.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "filter/attach/slab_caches.hpp"
#include "profile/blame/ledger.hpp"
#include "profile/blame/old_waits.hpp"
#include "profile/blame/probes.hpp"
#include "profile/record/cgroups.hpp"

namespace lockfilter::blame {

struct Investigation::Parts {
  explicit Parts(const Options& options)
      : kernel(Kernel::running(options.system_map)),
        probes(plan_tracking(options, kernel),
               [this](const Report& report) {
                 std::visit([this](const auto& each) { receive(each); }, report);
               }),
        names(kernel, machine(), functions),
        ledger(names, functions, options.over.count() > 0),
        cgroups(machine()),
        has_selected_locks(!options.locks.empty()),
        warnings(probes.engine().plan().warnings) {}

  const LiveMachine& machine() const { return probes.engine().machine(); }

  void receive(const lf_tally& tally) {
    cgroups.path_of(tally.waiter.cgroup);  // While it exists.
    ledger.add(tally);
  }

  void receive(const lf_sighting& sighting) {
    if (sighting.state < LF_HANDOFF) cgroups.path_of(sighting.holder.cgroup);
    ledger.add(sighting);
  }

  void receive(const lf_stack& stack) {
    if (stack.report == LF_HOLDER_STACK) return ledger.add(stack);
    names.introduce(stack.subject, {stack.frames, std::min<std::size_t>(stack.depth, LF_BLAME_FRAMES)});
  }

  void receive(const lf_sleeper& sleeper) {
    const auto wait = old_waits ? old_waits->find(sleeper) : std::nullopt;
    if (!wait) return;
    // The unwinder leaves out the frames of the lock's own code, but for a few on PREEMPT_RT.
    std::vector<__u64> frames;
    std::ranges::copy_if(sleeper.words, std::back_inserter(frames),
                         [this](Address word) { return functions.is_waiting_code(word); });
    std::ranges::copy_if(sleeper.callers, std::back_inserter(frames), [this](Address frame) {
      return functions.name_of(frame).find("rt_mutex_") == std::string::npos;
    });
    // A stack that a tracepoint took tells more than these words.
    if (!names.is_introduced(wait->lock)) names.introduce(wait->lock, frames);
    probes.adopt(sleeper, wait->lock, wait->flags);
  }

  Task describe(const TaskKey& task) {
    return {task.comm.data(), task.pid, task.tid, task.cgroup, cgroups.path_of(task.cgroup)};
  }

  Holder describe(const Cause& cause, std::uint64_t share) {
    Holder holder{.task = describe(cause.task), .state = static_cast<State>(cause.state), .blamed_ns = share};
    if (cause.awaited) {
      LockBlame awaited;
      names.name(*cause.awaited, awaited);
      holder.waiting_for = awaited.name;
    }
    for (const Address frame : cause.stack ? *cause.stack : Stack{})
      holder.stack.push_back({frame, functions.name_of(frame)});
    return holder;
  }

  LockBlame describe(const LockKey& lock, const Account& account) {
    LockBlame blame{.waits = account.waits,
                    .unfinished_waits = account.unfinished_waits,
                    .samples = account.samples,
                    .wait_ns = account.wait_ns,
                    .longest_ns = account.longest_ns};
    names.name(lock, blame);
    if (blame.name.starts_with("0x") && account.caller != 0)
      blame.waited_in = functions.name_of(account.caller);
    for (const auto& [cause, share] : account.divide()) {
      if (cause.state == LF_HANDOFF) {
        blame.handoff_ns += share;
      } else if (cause.state == LF_UNKNOWN_HOLDER) {
        blame.unknown_ns += share;
      } else {
        blame.holders.push_back(describe(cause, share));
      }
    }
    for (const auto& [task, wait_ns] : account.victims) blame.victims.push_back({describe(task), wait_ns});
    std::ranges::stable_sort(blame.holders, std::greater{}, &Holder::blamed_ns);
    std::ranges::stable_sort(blame.victims, std::greater{}, &Victim::wait_ns);

    const bool always_has_owner = blame.kind == LockKind::mutex || blame.kind == LockKind::rt_mutex ||
                                  (blame.kind == LockKind::spinlock && machine().kernel().is_realtime());
    blame.needs_tracking =
        blame.unknown_ns > 0 && !always_has_owner && lock.process == 0 && !has_selected_locks;
    return blame;
  }

  std::vector<LongWait> long_waits() {
    std::vector<LongWait> waits;
    for (const Ledger::LongWait& wait : ledger.settle_long_waits())
      waits.push_back({wait.ended - probes.started(), describe(wait.lock, wait.account)});
    return waits;
  }

  Losses losses() const {
    Losses all = probes.losses();
    all.lost_wait_ns += ledger.forgotten_ns();
    all.lost_samples += ledger.forgotten_samples();
    return all;
  }

  void warn_of_losses() {
    const auto warn = [this](std::uint64_t count, std::string_view what) {
      if (count > 0) warnings.push_back(concat(what, ": ", count));
    };
    const Losses lost = losses();
    warn(lost.untimed_waits, "waits left out, as too many tasks waited at once or an end went unseen");
    warn(lost.unsampled_waits, "waits with an unknown holder, as too many locks were waited for at once");
    warn(lost.lost_wait_ns, "nanoseconds of waiting left out, as there were too many locks to keep");
    warn(lost.lost_samples, "samples or stacks lost, which a lower -F or --lock would avoid");
    warn(lost.missed_hooks, "hook runs that were skipped or found no room, each a wait or a hold missed");
  }

  Kernel kernel;
  Probes probes;
  Functions functions;  ///< Read after the probes are loaded, so as to name them too.
  LockNames names;
  Ledger ledger;
  std::optional<OldWaits> old_waits;
  record::Cgroups cgroups;
  bool has_selected_locks;
  std::vector<std::string> warnings;
};

Investigation::Investigation(const Options& options) : parts_(std::make_unique<Parts>(options)) {
  if (parts_->functions.are_hidden()) {
    parts_->warnings.emplace_back(
        "the kernel hides its addresses, so functions and static locks have no names, and waits that have "
        "already begun are left out; that takes CAP_SYSLOG, and kernel.kptr_restrict below 2");
  }
  if (parts_->machine().pid_namespace().address != 0) {
    warn(
        "tasks outside this PID namespace have the number 0; the waits that they began earlier are left out, "
        "and those that "
        "never wake have no stack; run in the host's namespace to see them");
  }
}

Investigation::~Investigation() = default;

void Investigation::start() {
  parts_->old_waits.emplace(parts_->machine(), parts_->functions);
  parts_->probes.start();
  parts_->old_waits.reset();
}

std::vector<LongWait> Investigation::collect() {
  parts_->probes.drain();
  if (parts_->ledger.wants_stacks()) parts_->probes.fetch_stacks();
  return parts_->long_waits();
}

std::vector<LongWait> Investigation::stop() {
  parts_->probes.stop();
  parts_->ledger.give_up_on_stacks();
  std::vector<LongWait> waits = parts_->long_waits();
  parts_->warn_of_losses();
  for (std::string& warning : parts_->probes.engine().warnings())
    parts_->warnings.push_back(std::move(warning));
  return waits;
}

Findings Investigation::findings(std::size_t count) {
  Findings findings{.duration_ns = parts_->probes.stopped() - parts_->probes.started(),
                    .losses = parts_->losses()};
  std::multimap<std::uint64_t, LockKey, std::greater<>> ranking;
  for (const auto& [lock, account] : parts_->ledger.accounts()) {
    if (account.wait_ns > 0) ranking.emplace(account.wait_ns, lock);
  }
  findings.lock_count = ranking.size();
  for (const auto& [wait_ns, lock] : ranking) {
    findings.wait_ns += wait_ns;
    if (findings.locks.size() < count)
      findings.locks.push_back(parts_->describe(lock, parts_->ledger.accounts().at(lock)));
  }
  return findings;
}

void Investigation::find_slab_cache(LockBlame& lock) const {
  if (lock.name.starts_with("0x") && lock.address < kallsyms::lowest_static_address)
    lock.slab_cache = slab_cache_at(parts_->machine(), lock.address).value_or("");
}

void Investigation::warn(std::string warning) { parts_->warnings.push_back(std::move(warning)); }

bool Investigation::can_track() const { return !parts_->machine().hook_refusal(); }

const std::vector<std::string>& Investigation::warnings() const { return parts_->warnings; }

}  // namespace lockfilter::blame
