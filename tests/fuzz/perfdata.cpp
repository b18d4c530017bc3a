// A recording, through the reader and into each kind of report.
#include <algorithm>

#include "profile/report/flame_chart.hpp"
#include "profile/report/formats.hpp"
#include "tests/fuzz/fuzzer.hpp"

namespace lockfilter::test {

void check(std::string_view input) {
  report::FlameChart chart;
  report::Profile profile = report::read_profile(open_for_reading(as_file(input)).get(), "the input", {}, {},
                                                 std::bind_front(&report::FlameChart::add, &chart));
  static const report::Keys keys = report::parse_keys("lock,comm,pid,cgroup,state");
  std::string text =
      report::text(profile, {}, {}) + report::text(profile, keys, {}) + std::move(chart).finish(profile);
  for (const report::Metric& metric : profile.metrics) {
    text += folded(metric, keys) + html(profile, metric, keys);
    require(!pprof(profile, metric, keys).empty(), "there is a profile");
  }
  std::ranges::replace(text, '\n', ' ');
  require(printable(text) == text, "reports are printable");
}

}  // namespace lockfilter::test
