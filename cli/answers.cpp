#include "cli/answers.hpp"

#include <unistd.h>

#include "base/errors.hpp"
#include "stalls/incidents/ranking.hpp"
#include "stalls/output/flame_graph.hpp"
#include "stalls/output/json.hpp"
#include "stalls/output/timeline.hpp"

namespace lockfilter::cli {

Option answer_format_option(std::string& format) {
  return format_option(format, {"text", "json", "html", "folded", "pprof", "trace"});
}

void refuse_binary_on_terminal(const std::string& format) {
  if (format == "pprof" && ::isatty(STDOUT_FILENO) != 0)
    throw usage_error("the pprof format is binary", "send it to a file, as with >profile.pb.gz");
}

std::string in_format(const std::string& format, const std::vector<const stalls::Report*>& reports,
                      const std::vector<std::string>& warnings) {
  if (format == "folded") return stalls::folded(reports);
  if (format == "pprof") return stalls::pprof(reports, warnings);
  if (format == "trace") return stalls::trace_of(reports, warnings);
  if (format == "html") {
    return reports.size() == 1 ? stalls::incidents::page_of(*reports.front(), warnings)
                               : stalls::flame_graph_of(reports).page(true, {.event = "waiting"}, warnings);
  }
  std::string documents;
  for (const stalls::Report* report : reports) documents += to_json(*report);
  return documents;
}

}  // namespace lockfilter::cli
