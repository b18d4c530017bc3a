#include "profile/record/options.hpp"

#include "base/errors.hpp"
#include "base/suggest.hpp"
#include "base/text.hpp"

namespace lockfilter::record {
namespace {

std::uint32_t parse_copy_size(std::string_view text) {
  constexpr std::uint64_t largest = 65528;  // The kernel's limit.
  const bool in_kib = text.ends_with('K');
  const std::uint64_t number = parse_unsigned(text.substr(0, text.size() - in_kib)).value_or(0);
  if (number == 0 || number > (in_kib ? 64 : 64 << 10)) {
    throw usage_error(formatted("--call-graph: '{}' is not a size from 1 to 64K", text));
  }
  return std::min(largest, in_kib ? number << 10 : (number + 7) / 8 * 8);
}

}  // namespace

CallGraph parse_call_graph(std::string_view text) {
  const std::string_view method = text.substr(0, text.find(','));
  const bool has_size = method.size() < text.size();
  if (method == "fp") {
    if (has_size) throw usage_error("--call-graph: fp copies no stack, so it takes no size");
    return {.copy_size = 0};
  }
  if (method != "auto" && method != "sframe" && method != "dwarf") {
    throw usage_error(
        formatted("--call-graph: unknown method '{}'", method),
        did_you_mean(method, {"auto", "fp", "sframe", "dwarf"}, "use auto, fp, sframe or dwarf"));
  }
  CallGraph call_graph{{.sframe = method != "dwarf", .eh_frame = method != "sframe"}};
  if (has_size) call_graph.copy_size = parse_copy_size(text.substr(method.size() + 1));
  return call_graph;
}

}  // namespace lockfilter::record
