#pragma once

// The records of perf.data and of the kernel's ring buffers, decoded. Views point into the record.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "bpf/abi/activity.h"

namespace lockfilter::perfdata {

/// The values are stored in recordings.
enum class State : std::uint8_t { running, sleeping, preempted, throttled };
inline constexpr std::string_view state_names[] = {"running", "sleeping", "preempted", "throttled"};
inline std::string_view name_of(State state) { return state_names[static_cast<int>(state)]; }

/// What lockfilter adds to a sample.
struct Hold {
  std::string_view lock;  ///< As a filter would name it. Empty if no lock decided the filter.
  std::uint64_t lock_address = 0;
  State state = State::running;
  lf_activity activity{};
};

struct Sample {
  std::size_t event = 0;  ///< An index into the recording's events.
  std::int32_t pid = -1, tid = -1;
  std::uint32_t cpu = 0;
  std::uint64_t time = 0, period = 0, ip = 0, address = 0, cgroup = 0;
  bool in_kernel = false;
  /// Leaf first, with PERF_CONTEXT_KERNEL and PERF_CONTEXT_USER before their parts.
  std::span<const std::uint64_t> callchain;
  std::string_view raw;  ///< A tracepoint's record, or a BPF program's output.
  std::string_view user_registers, user_stack;
  std::string_view counter_values;  ///< With PERF_SAMPLE_READ.
  Hold hold;
};

/// True also of the PERF_CONTEXT_ marks in a callchain.
inline bool is_kernel_address(std::uint64_t address) { return address >> 63 != 0; }

/// Executable memory. The kernel's belongs to process -1.
struct Mmap {
  std::int32_t pid = -1;
  std::uint64_t start = 0, size = 0, file_offset = 0;
  std::string path;
  std::string build_id;  ///< Raw bytes. If there are any, the device and inode are not stored.
  std::uint32_t device_major = 0, device_minor = 0;
  std::uint64_t inode = 0;
  /// When it was made. Known only while recording, and not of what was mapped before.
  std::optional<std::chrono::system_clock::time_point> time;

  /// Whether it holds no file's code, by what the kernel calls it.
  bool is_generated() const {
    if (path.starts_with('[')) return path != "[vdso]" && path != "[vsyscall]";
    return !path.starts_with('/') ||
           std::ranges::any_of(std::array{"//anon", "/memfd:", "/dev/zero", "/anon_hugepage", "/SYSV"},
                               [&](std::string_view prefix) { return path.starts_with(prefix); });
  }
};

/// The user part of the callchains that ended in `cookie`.
struct DeferredCallchain {
  std::uint64_t cookie;
  std::span<const std::uint64_t> callchain;
};

/// A record that tells of samples in a form that we cannot read.
struct Unread {
  std::uint32_t type;
};

struct Comm {
  std::int32_t pid, tid;
  std::string_view name;
  bool exec = false;
};

struct Fork {
  std::int32_t pid, parent_pid, tid, parent_tid;
  bool inherits_memory = true;
};

struct Exit {
  std::int32_t pid, tid;
};

struct KernelSymbol {
  std::uint64_t address;
  std::uint32_t size;
  std::string_view name;
};

struct Cgroup {
  std::uint64_t id;
  std::string_view path;
};

struct BuildId {
  std::string_view path, id;
};

struct Lost {
  std::uint64_t count;
  bool in_ring;  ///< If not, a count of samples for one event, which may repeat what rings reported.
};

/// The kernel paused an event that fired too often.
struct Throttle {};

/// A fact about the recording as a whole. The keys are in `note`.
struct Note {
  std::string_view key, value;
};

namespace note {
inline constexpr std::string_view filter = "filter", warning = "warning";
/// "PID NS": the process did not start before that time since the epoch.
inline constexpr std::string_view started = "started";
/// Written last, so a recording without it was cut short.
inline constexpr std::string_view duration = "duration_ns";
}  // namespace note

/// std::monostate stands for all that we have no use for.
using Record = std::variant<std::monostate, Sample, Mmap, Comm, Fork, Exit, KernelSymbol, Cgroup, BuildId,
                            Lost, Throttle, Note, DeferredCallchain, Unread>;
using Consumer = std::function<void(const Record&)>;

}  // namespace lockfilter::perfdata
