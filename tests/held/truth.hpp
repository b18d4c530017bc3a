// The test module, which takes locks on command. Its scripts are described in tests/module/truth.c.
#pragma once

#include <atomic>
#include <cstdint>
#include <future>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "base/fd.hpp"
#include "examples/pin_to_cpu.hpp"
#include "lockfilter/lockfilter.hpp"

namespace lockfilter::test {

/// Loads the module if need be.
const Kernel& guest_kernel();
void reload_module();
bool is_realtime();

std::uint64_t module_symbol(const std::string& name);
/// N if `ip` is in truth_state_N.
std::optional<int> state_at(std::uint64_t ip);

struct TrueLock {
  std::uint64_t address;
  std::string lock_class;
  int descriptor;
};
/// As /proc/truth_locks lists them.
std::vector<TrueLock> true_locks();
std::uint64_t true_address(std::string_view lock_class, int descriptor);

struct TrueTime {
  std::uint64_t before, after;
};
/// Of the "timed" words since the last call.
std::vector<TrueTime> true_times();

/// Runs a script in this thread.
void act(const std::string& script);

/// Repeats a part of a script.
std::string repeated(std::size_t count, const std::string& words);

/// Waits until the task is asleep in a script.
void await_sleep(int tid);

/// Another task, which can hold locks between scripts.
class Actor {
 public:
  Actor();
  ~Actor();

  int tid() const { return tid_; }
  void act(const std::string& script);
  /// Starts a script, and returns at once.
  void start(const std::string& script);
  /// Starts a script that has to wait, and returns once it is asleep.
  void block_on(const std::string& script);
  void finish();

 private:
  Fd read_end_, write_end_;
  std::atomic<int> tid_ = 0;
  std::packaged_task<void()> task_;
  std::future<void> result_;
  std::thread thread_;
};

/// Runs a script over and over in a thread of its own, until it is destroyed.
class Hammer {
 public:
  explicit Hammer(const std::string& script, int cpu = -1, bool real_time = false);
  int tid() const { return tid_; }

 private:
  std::atomic<int> tid_ = 0;
  std::jthread thread_;
};

}  // namespace lockfilter::test
