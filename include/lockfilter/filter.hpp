#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "lockfilter/program.hpp"

namespace lockfilter {

struct Counters {
  std::uint64_t seen = 0;
  std::uint64_t kept = 0;
  std::uint64_t undecided = 0;  ///< Dropped because the answer was unknown.
  std::uint64_t missed = 0;     ///< At most this many lock operations went unrecorded.
};

struct AttachOptions {
  /// Accept an event that tasks have already inherited. Their copies stay unfiltered.
  bool allow_unfiltered = false;
  /// Accept a tracepoint. The filter then applies to every recording of it on the machine.
  bool shared_tracepoints = false;
};

/// Filters some perf events until it is destroyed, or the process dies. They then keep every sample again.
class Attachment {
 public:
  Attachment(Attachment&&) noexcept;
  Attachment& operator=(Attachment&&) noexcept;
  ~Attachment();

  /// Filters one more event. Cheaper than an Attachment for each.
  void add(int perf_fd);

 private:
  friend struct Internals;
  struct State;
  explicit Attachment(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

/// A program loaded into the kernel, with the hooks that it needs. Its attachments keep it loaded.
class Filter {
 public:
  /// Needs CAP_BPF and CAP_PERFMON.
  explicit Filter(const Program& program);
  Filter(Filter&&) noexcept;
  Filter& operator=(Filter&&) noexcept;
  ~Filter();

  /// `perf_fd` is a sampling event from perf_event_open(2), and stays the caller's. One that cannot be
  /// filtered wholly is refused, such as one with PERF_SAMPLE_READ or an AUX area.
  [[nodiscard]] Attachment attach(int perf_fd, AttachOptions options = {});

  Counters counters() const;
  /// What has come up since compiling: about the events, or a lock's module or process.
  std::vector<std::string> warnings() const;

 private:
  friend struct Internals;
  struct State;

  std::shared_ptr<State> state_;
};

}  // namespace lockfilter
