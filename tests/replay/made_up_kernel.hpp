// A kernel whose tasks, memory and clock a test makes up. Its structs have the layout of this machine's.
// Nothing here loads BPF or sleeps, so each run is the same.
#pragma once

#include <sys/syscall.h>

#include "base/file.hpp"
#include "base/vectors.hpp"
#include "bpf/abi/lock_words.h"
#include "stalls/snapshot/builder.hpp"
#include "tests/waits/replay.hpp"

namespace lockfilter::stalls {

/// What was never set reads as 0.
class MadeUpMemory : public LiveMemory {
 public:
  bool read(Address address, std::span<std::uint8_t> bytes) const override {
    for (std::uint8_t& byte : bytes) {
      const auto word = words.find(address / 8 * 8);
      byte = word != words.end() ? word->second >> address % 8 * 8 : 0;
      ++address;
    }
    return true;
  }
  std::string text_at(Address /*address*/) const override { return {}; }
  Address current_task() const override { return 0xffff888000010000; }

  std::unordered_map<Address, Address> words;
};

class MadeUpMachine : public LiveMachine {
 public:
  explicit MadeUpMachine(const std::shared_ptr<MadeUpMemory>& memory)
      : LiveMachine({made_up_symbols,
                     [] { return kallsyms::Types(read_file("/sys/kernel/btf/vmlinux"), "this kernel"); },
                     [memory] { return memory; }},
                    memory) {}

  lf_pid_namespace pid_namespace() const override { return {}; }
};

class MadeUpKernel : public Replay, public snapshot::KernelReader {
 public:
  std::vector<lf_task_view> tasks_of(const snapshot::Pass& pass) const override {
    auto views = transformed(tasks_, [&](const auto& entry) { return view_of(entry.second); });
    std::erase_if(views, [&](const lf_task_view& view) {
      return !pass.chosen.empty() && std::ranges::count(pass.chosen, view.task) == 0;
    });
    sleep_for(std::chrono::nanoseconds(pass_ns));
    return views;
  }
  lf_task_view task_at(Address task) const override {
    ++single_reads;
    lf_task_view view = view_of(tasks_.at(task));
    view.stack.depth = 0;
    return view;
  }
  bool has_not_run(Address task, std::uint64_t /*started*/, std::uint64_t switches) const override {
    const lf_task_view& view = tasks_.at(task).view;
    return view.state != LF_RUNNING && view.switches == switches;
  }
  std::optional<lf_lock_view> lock(const lf_lock_id& lock) const override {
    return lf_lock_view{machine.read(lock.address, "mutex", "owner") & ~Address{LF_OWNER_FLAGS}};
  }
  Address owner(const lf_task_view& /*waiter*/, const lf_unreported_wait& /*wait*/) const override {
    return 0;
  }
  lf_user_context user_context(const lf_task_view& /*task*/) const override { return {}; }
  std::uint64_t now() const override { return now_; }
  void sleep_for(std::chrono::nanoseconds time) const override {
    const std::uint64_t end = now_ + time.count();
    while (!events_.empty() && events_.begin()->first <= end) {
      auto event = events_.extract(events_.begin());
      now_ = event.key();
      event.mapped()();
    }
    now_ = end;
  }

 protected:
  static Address address_of(Tid tid) { return 0xffff888001000000 + tid * Address{0x100000}; }
  static Address stack_of(Tid tid) { return address_of(tid) + 0x10000; }

  void set(Address start, std::string_view type, std::string_view path, Address value) {
    memory_->words[start + machine.kernel().types().offset_of(type, path)] = value;
  }

  /// Has that happen when the clock gets there.
  void after(std::uint64_t ns, std::function<void()> event) { events_.emplace(now_ + ns, std::move(event)); }

  /// It has been asleep for `ns`, with these `words` on its stack.
  lf_task_view& put_to_sleep(Tid tid, std::uint32_t kernel_state, std::uint64_t ns, const lf_frames& stack,
                             std::vector<Address> words = {}) {
    MadeUpTask& made = tasks_[address_of(tid)];
    const Address top = stack_of(tid) + 0x3000;
    words.resize(8);
    for (std::size_t i = 0; i < words.size(); ++i) memory_->words[top + 8 * i] = words[i];
    set(address_of(tid), "task_struct", "stack", stack_of(tid));
    set(address_of(tid), "task_struct", "nvcsw", made.view.switches + 1);
    made.left = now_ - ns;
    return made.view = {.task = address_of(tid),
                        .switches = made.view.switches + 1,
                        .stack_start = top,
                        .stack_end = top + 8 * words.size(),
                        .mm = address_of(tid) + 0x20000,
                        .runtime_ns = made.view.runtime_ns,
                        .tid = tid,
                        .kernel_state = kernel_state,
                        .state = LF_SLEEPING,
                        .is_target = 1,
                        .id = id_of(tid),
                        .stack = stack};
  }

  void wake(Tid tid) {
    lf_task_view& view = tasks_.at(address_of(tid)).view;
    view.state = LF_RUNNING;
    view.kernel_state = 0;
    view.runtime_ns += ms / 10;
    for (Address word = view.stack_start; word < view.stack_end; word += 8) memory_->words.erase(word);
  }

  /// As its only waiter. Returns the mutex, which is one of the holder's own.
  Address wait_for_mutex(Tid waiter, Tid holder, std::uint64_t ns) {
    const Address lock = address_of(holder) + 0x30000, entry = stack_of(waiter) + 0x3800;
    const auto head = machine.kernel().types().member("mutex", "wait_list");
    set(lock, "mutex", "owner", address_of(holder) | LF_MUTEX_WAITERS);
    set(lock, "mutex", head ? "wait_list" : "first_waiter", entry);
    set(entry, "mutex_waiter", "task", address_of(waiter));
    set(entry, "mutex_waiter", "list.next", head ? lock + head->offset : entry);
    put_to_sleep(waiter, LF_TASK_UNINTERRUPTIBLE, ns, frames({"rename", "syscall"}),
                 {functions().address_of("__mutex_lock.constprop.0") + 4, lock});
    return lock;
  }

  /// From now on it sleeps in dirty throttling for `sleep_ns` at a time, and runs for `run_ns` in between.
  void throttle(Tid writer, std::uint64_t sleep_ns, std::uint64_t run_ns, bool ends_each_call = false) {
    lf_frames stack = frames({"balance_dirty_pages", "write", "syscall"});
    stack.activity = {LF_ACTIVITY_IS_KNOWN | LF_IN_SYSCALL | LF_IN_IOWAIT, SYS_write};
    const lf_task_view& view =
        put_to_sleep(writer, LF_TASK_UNINTERRUPTIBLE | LF_TASK_WAKEKILL, 1, stack,
                     {functions().address_of("io_schedule_timeout") + 4, stack.addresses[0]});
    if (ends_each_call) set(view.task, "task_struct", "ioac.syscw", view.switches);
    after(sleep_ns, [this, writer] { wake(writer); });
    after(sleep_ns + run_ns, [=, this] { throttle(writer, sleep_ns, run_ns, ends_each_call); });
  }

  void start_again() {
    tasks_.clear();
    events_.clear();
  }

  snapshot::TaskTable read_tasks() { return {machine, *this, *this, names_, snapshot::Delay::until_stuck}; }

  Snapshot find_waits(std::vector<Address> chosen) {
    snapshot::TaskTable table{machine, *this, *this, names_, snapshot::Delay::none, {}, {std::move(chosen)}};
    return snapshot::find_waits(table);
  }

  /// As why does.
  Report take_report() {
    snapshot::TaskTable table = read_tasks();
    const auto taken = std::make_shared<const Snapshot>(take_snapshot(table));
    return {.command = Report::Command::why, .stuck = find_stuck(taken), .warnings = taken->warnings};
  }

 private:
  struct MadeUpTask {
    lf_task_view view{};
    std::uint64_t left = 0;  ///< The CPU.
  };

  static lf_task_id id_of(Tid tid) {
    lf_task_id id = task(tid);
    id.pid = 5'000'000 + tid;  // No process has so high a number, so none is taken for the test's own.
    return id;
  }

  lf_task_view view_of(const MadeUpTask& made) const {
    lf_task_view view = made.view;
    view.off_cpu_ns = view.state == LF_RUNNING ? 0 : now_ - made.left;
    return view;
  }

  std::shared_ptr<MadeUpMemory> memory_ = std::make_shared<MadeUpMemory>();
  std::map<Address, MadeUpTask> tasks_;
  mutable std::multimap<std::uint64_t, std::function<void()>> events_;
  mutable std::uint64_t now_ = 100'000 * ms;

 protected:
  MadeUpMachine machine{memory_};
  std::uint64_t pass_ns = ms;  ///< What a pass over all tasks takes.
  mutable unsigned single_reads = 0;

 private:
  kernel::Cgroups cgroups_{machine};
  kernel::ObjectNames names_{machine, cgroups_};
};

}  // namespace lockfilter::stalls
