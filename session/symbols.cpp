#include "session/symbols.hpp"

namespace lockfilter::session {

std::optional<kallsyms::Function> Symbols::find(kallsyms::Address address) {
  const auto function = functions_.find(address);
  if (function || functions_.empty() || std::chrono::steady_clock::now() < next_reading_) return function;
  functions_ = kallsyms::Functions::running();
  next_reading_ = std::chrono::steady_clock::now() + (pause_between_readings_ *= 2);
  return functions_.find(address);
}

}  // namespace lockfilter::session
