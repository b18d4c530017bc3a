#include "filter/compile/tracking.hpp"

#include <algorithm>
#include <span>

#include "base/text.hpp"
#include "filter/compile/requirements.hpp"

namespace lockfilter {

void Tracking::warn(std::string warning) { add_once(warnings, std::move(warning)); }

void Tracking::watch(lf_class lock_class, const lf_location& where) {
  if (LF_IS(lock_class, LF_MMAP_CLASSES)) {
    require(*this, kallsyms::Feature::mmap_lock_tracepoints);
    if (const kallsyms::Types* types = machine->kernel().try_types())
      watches.mmap_flags_at = types->tracepoint_arguments(*types->find_tracepoint("mmap_lock_released")) - 1;
  }
  auto& watched = watches.of_class[lock_class];
  const bool records_all = LF_IS(lock_class, watches.classes) && watched.count == 0;
  watches.classes |= LF_BIT(lock_class);
  const bool is_fixed = where.place == LF_AT_ADDRESS;
  if (is_fixed && std::ranges::count(std::span(watched.locks, watched.count), where.address) > 0) return;
  const bool fits = is_fixed && !records_all && watched.count < LF_MAX_WATCHED;
  if (fits) watched.locks[watched.count] = where.address;
  watched.count = fits ? watched.count + 1 : 0;
}

}  // namespace lockfilter
