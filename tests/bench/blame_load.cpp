// Workloads whose cost the benchmarks of blame measure, alone and under each tool.
//   blame_load steps       prints the mean nanoseconds, by the wall clock, of a round trip through pipes, a
//   map and
//                          unmap, a system call with an uncontended mutex, an uncontended pthread mutex, and
//                          a computation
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
#include <mutex>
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

void take_pthread_mutex() {
  static std::mutex mutex;
  const std::lock_guard held(mutex);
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

void map_and_unmap() {
  ::munmap(::mmap(nullptr, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 4096);
}

std::array<int, 2> there, back;

void pass_byte(int from, int to) {
  char byte = 0;
  if (::write(to, &byte, 1) != 1 || ::read(from, &byte, 1) != 1) ::_exit(0);
}

/// The wall clock, over many ticks, also counts what a tool's timers and its own process take from us.
void print_steps() {
  if (::pipe(there.data()) != 0 || ::pipe(back.data()) != 0) ::_exit(1);
  if (::fork() == 0) {
    ::close(there[1]);
    if (char byte = 0; ::read(there[0], &byte, 1) != 1) ::_exit(0);
    for (;;) pass_byte(there[0], back[1]);
  }
  static std::array<unsigned long, words> buffer;
  const std::pair<void (*)(), int> steps[] = {{[] { pass_byte(back[0], there[1]); }, 20'000},
                                              {map_and_unmap, 40'000},
                                              {take_mutex, 300'000},
                                              {take_pthread_mutex, 3'000'000},
                                              {[] { compute(buffer.data()); }, 1000}};
  for (const auto& [step, count] : steps) {
    time_batches(step, count / 4, 1, CLOCK_MONOTONIC);  // To warm the kernel's caches.
    std::cout << time_batches(step, count, 1, CLOCK_MONOTONIC).front() << ' ';
  }
  std::cout << '\n';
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
    std::cout << times[times.size() * (contended ? 9 : 5) / 10] << '\n' << std::flush;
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
  if (mode != "steps") return 2;
  print_steps();
}
