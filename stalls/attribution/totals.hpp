#pragma once

#include <map>
#include <optional>
#include <unordered_map>

#include "bpf/abi/blame.h"

namespace lockfilter::stalls {

/// The kernel's slots of totals are read while they grow, and reported when they are done, in any order. This
/// tells what is new in each reading.
class Totals {
 public:
  std::optional<lf_wait_total> growth_of(lf_wait_total reading, bool is_done);

 private:
  struct Counted {
    std::uint64_t count = 0, total = 0, unsampled = 0;
  };

  std::map<std::pair<std::uint32_t, std::uint32_t>, Counted> counted_;  ///< By slot and serial.
  std::unordered_map<std::uint32_t, std::uint32_t> last_done_;          ///< A slot's serial.
};

}  // namespace lockfilter::stalls
