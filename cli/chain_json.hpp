// The JSON that blame and why share.
#pragma once

#include "cli/output.hpp"
#include "waits/look.hpp"

namespace lockfilter::cli {

Json text_or_null(const std::string& text);
Json task_json(const waits::Task& task);
Json activity_json(const waits::Activity& activity);
/// The keys "suspects", "suspect_count" and "holder_count".
Json suspects_json(const waits::Suspects* suspects);
Json chain_json(const waits::Chain& chain);

}  // namespace lockfilter::cli
