#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bpf/abi/program.h"
#include "filter/compile/tracking.hpp"
#include "grammar/fields.hpp"
#include "lockfilter/lock.hpp"

namespace lockfilter {

/// What a step stands for.
struct Predicate {
  std::string text;  ///< Canonical, without any "!".
  Span span;
  std::optional<grammar::Field> field;
  std::optional<std::size_t> lock;  ///< Its entry in Plan::locks.
  std::vector<std::string> mechanisms;
  std::vector<std::string> costs;  ///< What pays for those mechanisms, besides each sample.

  /// Timer interrupts cannot sample code that runs with interrupts off. To a clock event, the
  /// step then always has this value,
  std::optional<bool> value_to_a_clock;
  bool partly_hidden_from_clocks = false;  ///< or is true less often than it should be.
};

/// What the recorder asks of a filter, besides a verdict on each sample.
struct RecorderNeeds {
  /// It also covers time off the CPU, and so has to know when a lock's first waiter came.
  bool off_cpu = false;
  bool holds = false;    ///< It records each hold of the filter's locks,
  bool lengths = false;  ///< and has no use for a sample in one whose length is unknown.
  bool stacks = false;
};

/// A filter: what has to be tracked for it, its steps, and what explains them.
struct Plan : Tracking {
  std::string text;
  std::vector<Predicate> predicates;  ///< One for each step.
  std::vector<Lock> locks;

  lf_program program{};
  std::vector<lf_glob> globs;
  /// The tracepoint's fields that go in the words from LF_EVENT_WORD on.
  std::vector<std::string> event_fields;
  RecorderNeeds needs;
};

}  // namespace lockfilter
