#include "stalls/attribution/totals.hpp"

#include <utility>

namespace lockfilter::stalls {

std::optional<lf_wait_total> Totals::growth_of(lf_wait_total reading, bool is_done) {
  if (reading.slot == LF_NO_SLOT) return reading;
  std::uint32_t& last_done = last_done_[reading.slot];
  if (static_cast<std::int32_t>(reading.serial - last_done) <= 0)
    return std::nullopt;  // Serials wrap around.
  const std::pair use(reading.slot, reading.serial);
  const Counted before = std::exchange(counted_[use], {reading.count, reading.total, reading.unsampled});
  if (is_done) {
    counted_.erase(use);
    last_done = reading.serial;
  }
  reading.count -= before.count;
  reading.total -= before.total;
  reading.unsampled -= before.unsampled;
  return reading.count + reading.total + reading.unsampled > 0 ? std::optional(reading) : std::nullopt;
}

}  // namespace lockfilter::stalls
