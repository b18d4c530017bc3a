#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/fd.hpp"
#include "base/mapping.hpp"
#include "profile/perfdata/decoder.hpp"
#include "profile/perfdata/time_order.hpp"

namespace lockfilter::record {

/// A ring buffer for each CPU. The BPF programs put kept samples in them, and the kernel its records of
/// the target's processes.
class Rings {
 public:
  /// The values of Sample::event.
  enum Source : std::size_t { with_stack, without_stack, side_band };

  struct Ring {
    int cpu;
    Fd with_stack, without_stack;  ///< The events that BPF programs write to.
    Mapping memory;
  };

  /// Unless `copy_size` is 0, a sample has the user registers and up to so many bytes of the user stack.
  Rings(const std::vector<int>& cpus, bool user_stacks, std::uint32_t copy_size,
        std::optional<std::size_t> bytes_each);

  const std::vector<Ring>& all() const { return rings_; }
  /// Adds a ring for a CPU that has come online. A ring that it had before is still emptied.
  const Ring& add(int cpu);

  /// Asks for records of `thread` and its descendants, or with -1 of everything. Returns an event for each
  /// CPU, or none if the thread has exited. The records stop when they are closed.
  std::vector<Fd> follow(pid_t thread, bool from_exec);
  /// The same for one ring.
  Fd follow(pid_t thread, bool from_exec, const Ring& ring);

  /// Empties the rings, and passes on the records up to time `last`, in order. Later ones wait for the next
  /// call. Returns the time up to which all have been passed on, which may be a little earlier.
  std::uint64_t drain(std::uint64_t last, const perfdata::Consumer& consume);

 private:
  Fd open(Source source, pid_t thread, int cpu, bool from_exec = false);
  void empty(const Ring& ring);
  std::string_view tidied(std::string_view record);

  perfdata::Decoder decoder_;
  perfdata::TimeOrder order_;
  std::size_t size_ = 0;
  std::vector<Ring> rings_;
  std::string wrapped_, rewritten_;
  std::uint64_t released_until_ = 0;
};

}  // namespace lockfilter::record
