#pragma once

// The registers and the copy of the stack that the kernel adds to a kept sample.

#include <linux/perf_event.h>

#include <optional>
#include <string>
#include <string_view>

#include "profile/perfdata/records.hpp"
#include "profile/unwind/unwinder.hpp"

namespace lockfilter::record {

void ask_for_stack_copies(perf_event_attr& attr, std::uint32_t size);

/// The kernel leaves room for a whole copy, however little stack there is. This gives `record`, of which
/// `sample` is the decoding, without that room. The result may be in `storage`.
std::string_view without_unused_room(std::string_view record, const perfdata::Sample& sample,
                                     std::string& storage);

/// Nothing unless the sample is of a 64-bit user task.
std::optional<unwind::Snapshot> snapshot_of(const perfdata::Sample& sample);

}  // namespace lockfilter::record
