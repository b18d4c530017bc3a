#pragma once

#include <nlohmann/json.hpp>

namespace lockfilter::test {

using Json = nlohmann::json;

/// Json::parse(), but optimised. Unoptimised, it takes seconds in a guest.
Json parse_json(std::string_view text);

}  // namespace lockfilter::test
