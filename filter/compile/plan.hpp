#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "bpf/state.h"
#include "filter/compile/machine.hpp"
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

/// Everything that it takes to load a filter, and to explain it.
struct Plan {
  std::shared_ptr<const Machine> machine;
  std::string text;
  std::vector<Predicate> predicates;  ///< One for each step.
  std::vector<Lock> locks;
  std::vector<std::string> warnings;

  lf_program program{};
  std::vector<lf_glob> globs;
  lf_watches watches{};
  std::vector<std::uint64_t> early_keys;  ///< For lf_shared.early.
  std::vector<std::string>
      event_fields;  ///< The tracepoint's fields that go in the words from LF_EVENT_WORD on.

  std::vector<std::pair<std::string, Machine::Module>> modules;
  std::vector<std::pair<int, Address>> address_spaces;  ///< The pid and the mm of each mmap_lock@PID.

  void warn(std::string warning);
};

}  // namespace lockfilter
