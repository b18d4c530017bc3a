#include "stalls/sample/probes.hpp"

#include <bpf/libbpf.h>

#include <atomic>
#include <bit>
#include <cstring>

#include "base/errors.hpp"
#include "base/vectors.hpp"
#include "kernel/clock.hpp"
// The skeleton uses the types of the headers above.
#include <blame.skel.h>

namespace lockfilter::stalls::sample {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view programs_name = "blame's programs";
constexpr unsigned ring_size_with_user_stacks = 32 << 20;
constexpr unsigned least_ring_size = 2 << 20, ring_size_for_a_cpu = 64 << 10;

std::shared_ptr<const LiveMachine> open_machine(const Options& options) {
  check_exists(options.target);
  auto machine = LiveMachine::open(options.system_map);
  machine->start_reading_symbols();  // That takes as long as loading the programs.
  return machine;
}

template <class T>
T as(std::string_view bytes) {
  T value{};
  std::memcpy(&value, bytes.data(), std::min(bytes.size(), sizeof value));
  return value;
}

lf_waiter_stack stack_of(const OldWait& wait) {
  lf_waiter_stack report{.report = LF_WAITER_STACK, .lock = {wait.address}};
  report.stack.depth = std::min<std::size_t>(wait.frames.size(), LF_BLAME_FRAMES);
  std::copy_n(wait.frames.begin(), report.stack.depth, report.stack.addresses);
  return report;
}

}  // namespace

Probes::Probes(Options given)
    : options(std::move(given)),
      machine(open_machine(options)),
      selection(select_waits(options, machine)),
      tracker_(selection, Tracker::Own::waits),
      target_(options.target, tracker_.machine()),
      skeleton_(open_skeleton<blame_bpf>(programs_name, tracker_.machine().kernel().try_types())),
      ring_(nullptr, ring_buffer__free) {
  const lf_blame_settings& settings = selection->settings;
  const auto& programs = skeleton_->progs;
  const kernel::Target& target = options.target;
  hooks_ = {programs.lf_blame_switch, programs.lf_blame_waking, programs.lf_blame_ends,
            programs.lf_blame_begins};
  if (settings.has_contended_release) hooks_.push_back(programs.lf_blame_release);
  if (!target.is_system_wide()) hooks_.insert(hooks_.end(), {programs.lf_blame_fork, programs.lf_blame_exec});
  const bool names_tasks = !target.processes.empty() || !target.threads.empty();
  for (bpf_program* hook : hooks_) bpf_program__set_autoload(hook, true);
  bpf_program__set_autoload(programs.lf_find_named, names_tasks);
  for (bpf_program* pass : {programs.lf_start_clocks, programs.lf_read_clocks})
    bpf_program__set_autoload(pass, settings.follows_wakers != 0);
  skeleton_->rodata->lf_blame_settings = settings;
  skeleton_->rodata->lf_blame_settings.direct_map = machine->user_memory().direct_map();
  bpf_map__set_max_entries(skeleton_->maps.lf_blame_cpus, settings.cpu_count);
  bpf_map__set_max_entries(skeleton_->maps.lf_totals, settings.cpu_count);
  if (settings.follows_wakers) {
    bpf_map__set_max_entries(skeleton_->maps.lf_clocks, LF_WAIT_SETS);
  }
  if (settings.wants_user_stacks)
    bpf_map__set_max_entries(skeleton_->maps.lf_reports, ring_size_with_user_stacks);
  if (options.stays_loaded)
    bpf_map__set_max_entries(
        skeleton_->maps.lf_reports,
        std::max(least_ring_size, std::bit_ceil(settings.cpu_count) * ring_size_for_a_cpu));
  tracker_.prepare(skeleton_->obj);
  target_.prepare(skeleton_->obj);
  load_skeleton(skeleton_, programs_name);

  ring_.reset(ring_buffer__new(bpf_map__fd(skeleton_->maps.lf_reports), receive, this, nullptr));
  if (!ring_) throw errno_error("cannot map the ring buffer");
  totals_ = {bpf_map__fd(skeleton_->maps.lf_totals), settings.cpu_count * sizeof(lf_wait_totals), PROT_READ,
             "the totals"};
}

void Probes::attach() {
  const auto& programs = skeleton_->progs;
  for (const bpf_program* hook : hooks_) links_.push_back(attach_hook(hook));
  if (bpf_program__autoload(programs.lf_find_named)) run_iterator(programs.lf_find_named);
  if (!timers_) attach_timers();
}

void Probes::attach_timers() {
  timers_.emplace(bpf_program__fd(skeleton_->progs.lf_blame_tick), selection->settings.period,
                  selection->settings.slow_period);
  if (options.stays_loaded) start_counting();
}

void Probes::start_counting() {
  skeleton_->bss->lf_wait_functions = *wait_functions_;
  std::atomic_ref(skeleton_->bss->lf_control.started) = kernel::monotonic_time();
}

void Probes::tend_slow_timers() {
  constexpr std::uint64_t between_hotplug_checks_ns = 2'000'000'000, longest_kept_ns = 10'000'000'000;
  const std::uint64_t now = kernel::monotonic_time();
  if (now >= next_hotplug_check_) {
    next_hotplug_check_ = now + between_hotplug_checks_ns;
    timers_->follow_hotplug();
  }
  if (has_long_spin() || (may_spin() && now < control().started + longest_kept_ns)) return;
  drain();
  start_counting();
}

bool Probes::may_spin() const {
  return kernel::monotonic_time() < control().spun_at + 2 * selection->settings.slow_period;
}

bool Probes::has_long_spin() const { return control().long_spin_at > long_spin_at_; }

bool Probes::take_long_spin() {
  const std::uint64_t latest = control().long_spin_at;
  return latest > std::exchange(long_spin_at_, latest);
}

std::uint32_t Probes::take_frequent_spinner() {
  return std::atomic_ref(skeleton_->bss->lf_control.frequent_spinner).exchange(0);
}

void Probes::set_named(unsigned classes, bool are_named) {
  __u64& named = skeleton_->bss->lf_control.named_spinning_classes;
  named = are_named ? named | classes : named & ~__u64{classes};
}

// Detaching can take as long as a spin, which the timers must be able to report meanwhile. So it comes last.
void Probes::detach() {
  receiver_ = nullptr;
  failure_ = nullptr;
  if (std::atomic_ref(skeleton_->bss->lf_control.hooks_open_waits).exchange(0) != 0) {
    waits_seen_at_ = {};
    clear_arrays(skeleton_->obj);
    drain();
    start_counting();
  }
  links_.clear();
  missed_before_ = missed_runs();
}

Probes::~Probes() = default;

const lf_blame_control& Probes::control() const { return skeleton_->bss->lf_control; }

void Probes::start(UserStacks& user_stacks, Receiver receiver) {
  user_stacks_ = &user_stacks;
  receiver_ = std::move(receiver);
  if (!wait_functions_) find_wait_functions();
  set_named(selection->watches.classes & ~selection->deferred_classes, true);
  skeleton_->bss->lf_control.spinlocks_show_waiters = machine->queues_spinlock_waiters() ? 1 : 0;
  if (selection->settings.has_contended_release && control().spinlocks_show_waiters != 0)
    set_named(LF_BIT(LF_SPIN), true);
  skeleton_->bss->lf_control.instant_bits = std::bit_width(selection->settings.period);
  sleeps_counted_since_ = std::chrono::steady_clock::now();
  if (!has_long_spin()) start_counting();
  std::atomic_ref(skeleton_->bss->lf_control.hooks_open_waits) = 1;
  if (selection->settings.accounts_for_time) run_iterator(skeleton_->progs.lf_start_clocks);
  for (const OldWait& wait : find_old_waits(tracker_.tracking(), skeleton_->progs.lf_find_sleepers))
    add(wait);
}

void Probes::add(const OldWait& wait) {
  if (wait.unreported.lock_class == LF_NO_CLASS) receiver_(stack_of(wait));
  adopt(wait, skeleton_->progs.lf_adopt_wait);
  // The timers must start and the ring be emptied now, since thousands more waits may follow.
  tend_timers();
  drain();
}

void Probes::stop() {
  std::atomic_ref(skeleton_->bss->lf_control.stopped) = kernel::monotonic_time();
  timers_->set_fast(false);
}

int Probes::alarm_fd() const { return ring_buffer__epoll_fd(ring_.get()); }

void Probes::tend_timers() {
  // Clearing the flag makes the next wait raise the alarm, so it is not done often.
  constexpr auto between_checks = 200ms, longest_idle_period = 500ms;
  const auto now = std::chrono::steady_clock::now();
  timers_->follow_hotplug();
  if (timers_->are_fast() && now - waits_seen_at_ < between_checks) return;
  if (std::atomic_ref(skeleton_->bss->lf_control.has_waits).exchange(0) != 0) waits_seen_at_ = now;
  timers_->set_fast(now - waits_seen_at_ < longest_idle_period);
}

bool Probes::keeps_history() const { return std::atomic_ref(skeleton_->bss->lf_control.keeps_history) != 0; }

void Probes::stop_keeping_history() { std::atomic_ref(skeleton_->bss->lf_control.keeps_history) = 0; }

void Probes::mark_idle_futexes(std::span<const FutexVerdict> verdicts) {
  constexpr std::uint64_t between_checks_ns = 1'000'000'000;
  const std::span marks(skeleton_->bss->lf_control.idle_futexes);
  if (const std::uint64_t now = kernel::monotonic_time(); now >= next_futex_check_) {
    next_futex_check_ = now + between_checks_ns;
    // The report for one that is being checked may have been lost.
    for (__u64& mark : marks)
      mark = mark == 0 || (mark & LF_BEING_CHECKED) != 0 ? 0 : mark | LF_UNTIL_NEXT_WAIT;
  }
  for (const auto [key, kind] : verdicts) {
    __u64& mark = marks[lf_hash(key, LF_IDLE_FUTEX_BITS)];
    switch (kind) {
      case FutexVerdict::Kind::lock: mark = 0; break;
      case FutexVerdict::Kind::seems_idle: mark = key | LF_UNTIL_NEXT_WAIT; break;
      case FutexVerdict::Kind::idle_again: mark = key; break;
    }
  }
}

void Probes::drain() {
  ring_buffer__consume(ring_.get());
  if (failure_) std::rethrow_exception(failure_);
}

void Probes::fetch_stacks() const {
  for (auto& [interval, context] :
       records_from<lf_off_cpu_holder>(skeleton_->progs.lf_find_off_cpu_holders)) {
    interval.stack.user_stack = user_stacks_->number_if_stayed(context, interval.switches);
    receiver_(interval);
  }
}

std::span<lf_wait_totals> Probes::cpus() const {
  return {totals_.as<lf_wait_totals>(), totals_.size() / sizeof(lf_wait_totals)};
}

std::vector<lf_times> Probes::times() const { return transformed(cpus(), &lf_wait_totals::times); }

std::vector<lf_open_time> Probes::open_times() const {
  return records_from<lf_open_time>(skeleton_->progs.lf_read_clocks);
}

std::vector<lf_open_time> Probes::sleeps_begun(std::uint64_t after, std::uint64_t until) {
  lf_blame_control& control = skeleton_->bss->lf_control;
  control.lists_after = after;
  control.lists_until = until;
  std::vector<lf_open_time> sleeps = open_times();
  control.lists_until = 0;
  return sleeps;
}

void Probes::follow_processes(std::span<const std::uint32_t> processes) {
  bool has_new = false;
  for (const std::uint32_t process : processes) {
    const __u64 bit = __u64{1} << process % 64;
    std::atomic_ref(skeleton_->bss->lf_noted_tasks[process % LF_NOTED_TASKS]) = 1;
    has_new |= (std::atomic_ref(skeleton_->bss->lf_wakers.words[process % LF_MAX_TASKS / 64]).fetch_or(bit) &
                bit) == 0;
  }
  if (has_new) run_iterator(skeleton_->progs.lf_start_clocks);
}

void Probes::tend_instants() {
  constexpr unsigned sleeps_for_a_cpu = 125, max_cpus = 16, most_bits = 28;
  const auto now = std::chrono::steady_clock::now();
  const std::chrono::duration<double> elapsed = now - sleeps_counted_since_;
  const double wanted =
      sleeps_for_a_cpu * std::clamp(selection->settings.cpu_count, 2U, max_cpus) * options.frequency / 499.0;
  if (elapsed < 200ms && sleeps_ < wanted / 2) return;
  const double excess = std::exchange(sleeps_, 0) / elapsed.count() / wanted;
  sleeps_counted_since_ = now;
  __u64& bits = skeleton_->bss->lf_control.instant_bits;
  if (excess > 1)
    bits = std::max<__u64>(
        bits, std::min<__u64>(bits + std::bit_width(static_cast<std::uint64_t>(excess)), most_bits));
  const __u64 least_bits = std::bit_width(selection->settings.period);
  if (excess < 0.25 && bits > least_bits) --bits;
}

std::vector<lf_wait_total> Probes::read_totals() const {
  std::vector<lf_wait_total> readings;
  for (lf_wait_totals& cpu : cpus()) {
    for (lf_wait_total& slot : cpu.slots) {
      const __u32 serial = std::atomic_ref(slot.serial).load(std::memory_order_acquire);
      if (serial == 0 || serial % 2 != 0) continue;
      const lf_wait_total reading = slot;
      std::atomic_thread_fence(std::memory_order_acquire);
      if (std::atomic_ref(slot.serial).load(std::memory_order_relaxed) == serial) readings.push_back(reading);
    }
  }
  return readings;
}

std::vector<lf_wait_total> Probes::unfinished_waits() const {
  return records_from<lf_wait_total>(skeleton_->progs.lf_find_unfinished);
}

std::uint64_t Probes::missed_runs() const {
  std::uint64_t missed = 0;
  for (const bpf_program* program : {skeleton_->progs.lf_blame_begins, skeleton_->progs.lf_blame_ends})
    missed += recursion_misses(program);
  return missed;
}

Losses Probes::losses() const {
  return {tracker_.shared().lost_waits,
          tracker_.shared().locks_left_out,
          control().lost_wait_ns,
          control().lost_reports,
          tracker_.missed_holds() + missed_runs() - missed_before_,
          control().unclocked_switches};
}

template <class Message>
Message Probes::with_user_stack(std::string_view bytes) const {
  auto report = as<Message>(bytes);
  if (bytes.size() > sizeof report)
    report.stack.user_stack = user_stacks_->number_of(as<lf_user_stack>(bytes.substr(sizeof report)));
  return report;
}

std::optional<Message> Probes::parse(std::string_view bytes) {
  switch (as<__u32>(bytes)) {
    case LF_WAIT_TOTAL: return as<lf_wait_total>(bytes);
    case LF_LOCK_SAMPLE: return as<lf_lock_sample>(bytes);
    case LF_RELEASE: return as<lf_release>(bytes);
    case LF_OFF_CPU_INTERVAL: return with_user_stack<lf_off_cpu_interval>(bytes);
    case LF_RUNNING_STACK: return with_user_stack<lf_running_stack>(bytes);
    case LF_WAITER_STACK: return as<lf_waiter_stack>(bytes);
    case LF_SLEEP: {
      const auto copy = as<lf_user_stack>(bytes.substr(sizeof(lf_sleep)));
      ReportedSleep sleep{as<lf_sleep>(bytes), stack_pointer_in(copy.context)};
      if (copy.size != 0) sleep.interval.stack.user_stack = user_stacks_->number_of(copy);
      ++sleeps_;
      return sleep;
    }
    case LF_CPU_USE: return as<lf_cpu_use>(bytes);
    case LF_WAKE_UP: return as<lf_wake_up>(bytes);
    default: return std::nullopt;
  }
}

int Probes::receive(void* self, void* bytes, std::size_t size) {
  auto& probes = *static_cast<Probes*>(self);
  if (!probes.receiver_) return 0;
  try {
    if (const auto report = probes.parse({static_cast<const char*>(bytes), size})) probes.receiver_(*report);
    return 0;
  } catch (...) {
    probes.failure_ = std::current_exception();
    return -ECANCELED;
  }
}

}  // namespace lockfilter::stalls::sample
