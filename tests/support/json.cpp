#include "tests/support/json.hpp"

namespace lockfilter::test {

Json parse_json(std::string_view text) { return Json::parse(text); }

}  // namespace lockfilter::test
