#pragma once

#include <string>

#include "cli/output.hpp"
#include "profile/record/recorder.hpp"

namespace lockfilter::cli {

std::string progress_text(const record::Summary& so_far);
void print_summary(const record::Summary& summary, const std::string& output);
Json json_of(const record::Summary& summary);

}  // namespace lockfilter::cli
