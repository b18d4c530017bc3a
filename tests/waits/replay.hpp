// Replays reports to a ledger, as a made-up kernel would send them. Times are in milliseconds.
#pragma once

#include <gmock/gmock.h>

#include "stalls/attribution/attributor.hpp"
#include "stalls/attribution/findings.hpp"

namespace lockfilter::stalls {

inline constexpr std::uint64_t ms = 1'000'000;
inline constexpr lf_lock_id rwsem{0xffff888000001000, LF_RWSEM_WRITE}, mutex{0xffff888000002000, LF_MUTEX};

/// A task's name is the letter of its number.
enum Tid : std::uint32_t { a = 'a', b, c, victim = 'v' };

inline kallsyms::SymbolTable made_up_symbols() {
  return kallsyms::SymbolTable::parse(R"(
      ffffffff81000000 T syscall
      ffffffff81000100 T read
      ffffffff81000200 T copy
      ffffffff81000300 T rename
      ffffffff81000400 T tracepoint
      ffffffff81000500 T xfs_buf_ioend_work
      ffffffff81000600 T worker_thread
      ffffffff81000700 T write
      ffffffff81000800 T kernel_clone
      ffffffff81000900 T balance_dirty_pages
      ffffffff81000a00 T do_nanosleep
      ffffffff81000b00 T process_backlog
      ffffffff81000c00 T net_rx_action
      ffffffff81000d00 T irq_exit_rcu
      ffffffff81000e00 T lookup_slow
      ffffffff81000f00 T d_alloc_parallel
      ffffffff81001000 T __sched_text_start
      ffffffff81001100 T mutex_lock
      ffffffff81001200 T rt_spin_lock
      ffffffff81001300 t __mutex_lock.constprop.0
      ffffffff81001400 T io_schedule_timeout
      ffffffff81002000 T __sched_text_end)",
                                      "the test");
}

class Replay : public testing::Test, public KernelFacts {
 public:
  bool is_realtime() const override { return realtime; }
  const kallsyms::Functions& functions() override { return functions_; }
  std::string function_at(Address address) override { return std::string(functions_.find(address)->name); }
  std::string slab_cache_at(Address /*address*/) override { return slab_cache; }
  std::string cgroup_path(std::uint64_t /*id*/) override { return "/"; }
  NamedLock name(LockId lock) override { return {lock, static_name}; }
  ObjectPtr object_around(const kernel::WaiterSample& /*waiter_sample*/, ObjectPtr /*before*/) override {
    return object;
  }
  CauseObjects name(const lf_cause_objects& objects) override {
    const auto limit = [](std::uint64_t is_there, const Limit& named) {
      return is_there != 0 ? named : Limit{};
    };
    return {.device = objects.super_block != 0 ? "vda" : "",
            .mount = objects.super_block != 0 ? "/srv" : "",
            .cpu = limit(objects.throttles.cpu, {"/pod", "cpu.max", "20000 100000"}),
            .memory = limit(objects.reclaimed_cgroup, {"/batch", "memory.max", "1048576"}),
            .reads = limit(objects.throttles.io[0], {"/batch", "io.max", "rbps=20000", "vda"}),
            .writes = limit(objects.throttles.io[1], {"/batch", "io.max", "wbps=1048576", "vdb"})};
  }
  std::string container_of(const std::string& /*cgroup*/) override { return {}; }
  std::vector<std::string> user_stack(std::uint32_t number) override { return user_stacks_.at(number); }

  std::string user_function(std::uint32_t number) override { return number != 0 ? "flush_log" : ""; }
  std::uint32_t unwind(const lf_user_context& /*context*/, std::vector<Address>* /*places*/) override {
    return 0;
  }
  Address variable_in(const lf_user_context& /*context*/, const std::string& /*name*/) override { return 0; }
  std::vector<std::string> constants_in(const lf_user_context& /*context*/,
                                        const std::vector<Address>& /*addresses*/) override {
    return {};
  }

 protected:
  static lf_task_id task(Tid tid) {
    return {1, 0, tid, tid, {static_cast<char>(tid)}, {static_cast<char>(tid)}};
  }

  /// Each address lies `offset` into its function.
  lf_frames frames(std::initializer_list<std::string_view> names, Address offset = 1) const {
    lf_frames stack{};
    for (const std::string_view each : names)
      stack.addresses[stack.depth++] = functions_.address_of(each) + offset;
    return stack;
  }

  std::uint32_t number_of(const std::vector<std::string>& user_stack) {
    if (std::ranges::count(user_stacks_, user_stack) == 0) user_stacks_.push_back(user_stack);
    return std::ranges::find(user_stacks_, user_stack) - user_stacks_.begin();
  }

  /// One of a millisecond, with one waiter.
  static lf_lock_sample sample(lf_lock_id lock, std::uint64_t time, unsigned finding) {
    return {.report = LF_LOCK_SAMPLE,
            .finding = static_cast<__u8>(finding),
            .covers_off_cpu = 1,
            .holders = 1,
            .time = time * ms,
            .span = ms,
            .waiters = 1,
            .held_since = 1,
            .lock = lock};
  }

  static lf_lock_sample owner(lf_lock_id lock, std::uint64_t time, Tid tid, lf_task_state state) {
    lf_lock_sample found = sample(lock, time, state);
    found.tid = tid;
    found.holder = task(tid);
    return found;
  }

  void runs(Tid tid, std::uint64_t time, std::string_view function, Address offset = 1) {
    attributor->add(
        lf_running_stack{LF_RUNNING_STACK, tid, time * ms, frames({function, "syscall"}, offset)});
  }

  lf_off_cpu_interval interval(Tid tid, std::uint64_t left, std::uint64_t returned,
                               std::string_view function) const {
    return {.report = LF_OFF_CPU_INTERVAL,
            .tid = tid,
            .left = left * ms,
            .returned = returned * ms,
            .state = LF_SLEEPING,
            .woken_state = LF_PREEMPTED,
            .stack = frames({function, "syscall"})};
  }

  lf_wait_total wait(lf_lock_id lock, std::uint64_t begin, std::uint64_t end) {
    serial_ += 2;
    return {.report = LF_WAIT_TOTAL,
            .serial = serial_,
            .count = 1,
            .total = (end - begin) * ms,
            .longest = (end - begin) * ms,
            .end = end * ms,
            .lock = lock,
            .waiter = task(victim)};
  }

  void sample_waiter(lf_lock_id lock, const lf_frames& stack, std::uint64_t time = 0) {
    attributor->add(lf_waiter_stack{
        .report = LF_WAITER_STACK, .may_be_new = 1, .time = time * ms, .lock = lock, .stack = stack});
  }

  Report findings(const std::vector<lf_wait_total>& unfinished = {}) {
    return describe(attributor->accounts_with(unfinished), SIZE_MAX, *this, {});
  }

  /// Milliseconds, by such as "a sleeping in read by release".
  using Blamed = std::map<std::string, double>;
  static Blamed blamed(const LockBlame& lock) {
    Blamed shares;
    for (const Holder& holder : lock.holders) {
      shares[formatted("{} {} in {} by {}", holder.task.comm, name_of(holder.state),
                       holder.stack.empty() ? "?" : holder.stack[0].function, name_of(holder.evidence))] +=
          1.0 * holder.blamed_ns / ms;
    }
    if (lock.handoff_ns > 0) shares["handoff"] = 1.0 * lock.handoff_ns / ms;
    if (lock.unknown_ns > 0) shares["unknown"] = 1.0 * lock.unknown_ns / ms;
    return shares;
  }
  Blamed blamed(const std::vector<lf_wait_total>& unfinished = {}) {
    return blamed(findings(unfinished).locks.at(0));
  }

  bool realtime = false;
  std::string slab_cache, static_name;
  ObjectPtr object;
  std::optional<Attributor> attributor{std::in_place, *this, false};

 private:
  kallsyms::Functions functions_{std::make_shared<kallsyms::SymbolTable>(made_up_symbols())};
  std::vector<std::vector<std::string>> user_stacks_{{}, {"write", "flush_log", "main", "_start"}};
  std::uint32_t serial_ = 0;
};

}  // namespace lockfilter::stalls
