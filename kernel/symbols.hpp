#pragma once

#include <chrono>

#include "kallsyms/functions.hpp"

namespace lockfilter::kernel {

/// The running kernel's functions, as modules and BPF programs come and go.
class Symbols {
 public:
  explicit Symbols(kallsyms::Functions functions) : functions_(std::move(functions)) {}

  /// Those that it was given.
  const kallsyms::Functions& known() const { return functions_; }
  /// Among all that it has read so far.
  std::optional<kallsyms::Function> find_known(kallsyms::Address address) const;
  /// For an address in no known function, it reads them anew, but ever less often. That ends the life of the
  /// names that it gave before.
  std::optional<kallsyms::Function> find(kallsyms::Address address);

 private:
  kallsyms::Functions functions_, loaded_since_;
  std::chrono::steady_clock::time_point next_reading_;
  std::chrono::seconds pause_between_readings_{1};
};

}  // namespace lockfilter::kernel
