// The JSON of a report, as docs/reference/formats.md describes it.
#pragma once

#include "stalls/model/report.hpp"

namespace lockfilter::stalls {

std::string to_json(Report report);

/// Every text in the result has been through printable(). Throws if `json` is no report, is damaged, is past
/// a limit, or comes from a later release.
Report from_json(std::string_view json);

}  // namespace lockfilter::stalls
