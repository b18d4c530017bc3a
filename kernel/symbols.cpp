#include "kernel/symbols.hpp"

namespace lockfilter::kernel {

std::optional<kallsyms::Function> Symbols::find_known(kallsyms::Address address) const {
  const auto function = loaded_since_.find(address);
  return function ? function : functions_.find(address);
}

std::optional<kallsyms::Function> Symbols::find(kallsyms::Address address) {
  const auto function = find_known(address);
  if (function || functions_.empty() || std::chrono::steady_clock::now() < next_reading_) return function;
  loaded_since_ = kallsyms::Functions::loaded();
  next_reading_ = std::chrono::steady_clock::now() + (pause_between_readings_ *= 2);
  return find_known(address);
}

}  // namespace lockfilter::kernel
