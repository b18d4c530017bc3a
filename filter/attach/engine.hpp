#pragma once

#include <memory>

#include "base/fd.hpp"
#include "base/mapping.hpp"
#include "filter/attach/hooks.hpp"
#include "filter/attach/live_machine.hpp"
#include "lockfilter/filter.hpp"

struct bpf_object;

namespace lockfilter {

/// A filter's maps and hooks: all that a BPF program built on bpf/evaluator.h needs to evaluate it.
class Engine {
 public:
  explicit Engine(const Program& program);

  /// Gives an opened BPF object the filter and its maps. The caller then loads it.
  void prepare(bpf_object* object) const;

  /// The samples are those that went through lf_decide().
  Counters counters() const;
  /// About modules and processes that have gone since compiling.
  std::vector<std::string> warnings() const;

  const Plan& plan() const { return *plan_; }
  const LiveMachine& machine() const { return machine_; }

 private:
  std::shared_ptr<const Plan> plan_;
  const LiveMachine& machine_;
  std::vector<Fd> pinned_address_spaces_;
  unsigned cpu_count_;
  Fd shared_, cpus_, rows_, globs_;
  // A map syscall would make the kernel drop the samples that arrive during it, so these are mapped.
  Mapping shared_view_, cpus_view_;
  std::unique_ptr<Hooks> hooks_;
};

}  // namespace lockfilter
