// Workloads whose cost bench/blame.sh measures, alone and under each tool.
//   blame_load mutex       prints the fewest nanoseconds that a system call with an uncontended mutex takes
//   blame_load calm        one thread computes on a buffer, and passes some of it through a pipe
//   blame_load mapping     one thread maps memory, computes on it and unmaps it
//   blame_load contended   two threads fight for a pipe's mutex
// For each line that they read, the last three run a round and print its CPU time, in nanoseconds a step.
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <ctime>
#include <iostream>
#include <string>
#include <thread>
#include <vector>

#include "examples/pin_to_cpu.hpp"

namespace {

using lockfilter::pin_to_cpu;

std::array<int, 2> pipe_ends;

double nanoseconds(clockid_t clock) {
  timespec time{};
  ::clock_gettime(clock, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
}

void take_mutex() {
  int unread = 0;
  ::ioctl(pipe_ends[0], FIONREAD, &unread);
}

constexpr std::size_t words = 8192;

void compute(volatile unsigned long* data) {
  unsigned long hash = 1;
  for (std::size_t i = 0; i < 8 * words; ++i) data[i % words] = hash = hash * 31 + i;
}

void compute_and_pass_on() {
  static std::array<unsigned long, words> buffer;
  compute(buffer.data());
  if (::write(pipe_ends[1], buffer.data(), 4096) != ::read(pipe_ends[0], buffer.data(), 4096)) ::_exit(1);
}

void compute_in_fresh_memory() {
  constexpr std::size_t size = words * sizeof(long);
  void* memory = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  compute(static_cast<unsigned long*>(memory));
  ::munmap(memory, size);
}

/// The time for one step, in each of `batches` batches, quickest first.
std::vector<double> time_batches(void (*step)(), int steps, int batches, clockid_t clock) {
  std::vector<double> times;
  while (batches-- > 0) {
    const double start = nanoseconds(clock);
    for (int i = 0; i < steps; ++i) step();
    times.push_back((nanoseconds(clock) - start) / steps);
  }
  std::ranges::sort(times);
  return times;
}

/// The rival runs only while `fighting`, but exists throughout, since perf follows no new threads.
void serve_rounds(void (*step)()) {
  const bool contended = step == take_mutex;
  std::atomic<bool> fighting = false;
  std::thread([&] {
    pin_to_cpu(1);
    for (;;) {
      fighting.wait(false);
      take_mutex();
    }
  }).detach();
  pin_to_cpu(0);
  for (std::string line; std::getline(std::cin, line);) {
    fighting = contended;
    fighting.notify_one();
    // Each batch is long enough for several timer ticks. On a busy machine the rival is often off its CPU,
    // and so it is the slow batches that show the fight.
    const auto times = contended ? time_batches(step, 10'000, 100, CLOCK_THREAD_CPUTIME_ID)
                                 : time_batches(step, 100, 20, CLOCK_THREAD_CPUTIME_ID);
    fighting = false;
    std::cout << times[times.size() * (contended ? 9 : 5) / 10] << std::endl;
  }
  ::_exit(0);
}

}  // namespace

int main(int argc, char** argv) {
  const std::string mode = argc == 2 ? argv[1] : "";
  if (::pipe(pipe_ends.data()) != 0) return 1;
  if (mode == "calm") serve_rounds(compute_and_pass_on);
  if (mode == "mapping") serve_rounds(compute_in_fresh_memory);
  if (mode == "contended") serve_rounds(take_mutex);
  if (mode != "mutex") return 2;
  std::cout << time_batches(take_mutex, 200, 200, CLOCK_MONOTONIC).front() << '\n';
}
