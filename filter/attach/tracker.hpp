#pragma once

#include <memory>

#include "base/fd.hpp"
#include "base/mapping.hpp"
#include "filter/attach/hooks.hpp"
#include "filter/attach/live_machine.hpp"
#include "lockfilter/filter.hpp"

struct bpf_object;

namespace lockfilter {

/// The tables of holds and of waits, and the hooks that keep them, for as long as this lives.
class Tracker {
 public:
  /// What the caller's own programs do. With `waits`, the table of waits is there for them to write. With
  /// `hooks`, nothing is tracked until use().
  enum class Own { nothing, waits, hooks };

  explicit Tracker(std::shared_ptr<const Tracking> tracking, Own own = Own::nothing);
  void use(std::unique_ptr<Hooks> hooks) { hooks_ = std::move(hooks); }

  /// Gives an opened BPF object the tables. The caller then loads it.
  void prepare(bpf_object* object) const;

  /// Just before a pass that evaluates the filter for tasks which are off the CPU.
  void read_pthread_owners() const;

  /// The samples are those that went through lf_decide().
  Counters counters() const;
  /// Holds that found no room, and hook runs that the kernel skipped.
  std::uint64_t missed_holds() const;
  const lf_shared& shared() const { return *shared_view_.as<const lf_shared>(); }
  /// Since when that lock has had waiters, or 0.
  std::uint64_t waited_for_since(Address lock) const;
  /// About waits that could not be found, and about modules and processes that have gone.
  std::vector<std::string> warnings() const;

  const Tracking& tracking() const { return *tracking_; }
  const LiveMachine& machine() const { return machine_; }

 private:
  std::shared_ptr<const Tracking> tracking_;
  const LiveMachine& machine_;
  std::vector<Fd> pinned_address_spaces_;
  unsigned cpu_count_;
  bool has_waits_;
  Fd shared_, cpus_, rows_, waits_, contended_, earlier_calls_;
  // A map syscall would make the kernel drop the samples that arrive during it, so these are mapped.
  Mapping shared_view_, cpus_view_, contended_view_;
  std::unique_ptr<Hooks> hooks_;
};

}  // namespace lockfilter
