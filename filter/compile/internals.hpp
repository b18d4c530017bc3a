#pragma once

#include "filter/compile/plan.hpp"
#include "lockfilter/filter.hpp"

namespace lockfilter {

/// The project's own way into the public classes.
struct Internals {
  using FilterState = Filter::State;
  using AttachmentState = Attachment::State;

  static Kernel kernel(std::shared_ptr<const Machine> machine) { return Kernel(std::move(machine)); }
  static const std::shared_ptr<const Machine>& machine(const Kernel& kernel) { return kernel.machine_; }
  static Program program(std::shared_ptr<const Plan> plan) { return Program(std::move(plan)); }
  static const std::shared_ptr<const Plan>& plan(const Program& program) { return program.plan_; }
  static Attachment attachment(std::unique_ptr<AttachmentState> state);
  /// Its inherited copies then stay filtered for a moment after its end, which spares a grace period.
  static void detach_lazily(Attachment& attachment);
};

}  // namespace lockfilter
