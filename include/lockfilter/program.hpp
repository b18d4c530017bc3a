#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "lockfilter/kernel.hpp"

namespace lockfilter {

struct Plan;

/// A filter compiled for one boot of one kernel. It never changes, and is cheap to copy.
class Program {
 public:
  /// The filter in its canonical spelling.
  const std::string& text() const;
  const std::vector<Lock>& locks() const;
  const std::vector<std::string>& warnings() const;
  /// The map entries, for people. The layout may change.
  std::string dump() const;

 private:
  friend struct Internals;
  explicit Program(std::shared_ptr<const Plan> plan) : plan_(std::move(plan)) {}

  std::shared_ptr<const Plan> plan_;
};

/// Throws Error, with the span of `filter` that is at fault.
Program compile(std::string_view filter, const Kernel& kernel);

/// Checks the syntax alone, and returns the canonical spelling.
std::string canonical_text(std::string_view filter);

}  // namespace lockfilter
