// A file of reports, through the reader and into each printer.
#include <algorithm>

#include "stalls/incidents/collection.hpp"
#include "stalls/incidents/heading.hpp"
#include "stalls/incidents/ranking.hpp"
#include "stalls/output/flame_graph.hpp"
#include "stalls/output/json.hpp"
#include "stalls/output/text.hpp"
#include "stalls/output/timeline.hpp"
#include "tests/fuzz/fuzzer.hpp"

namespace lockfilter::test {

void check(std::string_view input) {
  // Watch reads this much of the files that it finds in its folder.
  const std::uint64_t count =
      stalls::incidents::heading_of(stalls::incidents::with_removed_before(input, 0)).removed_before;
  require(count == 0, "a heading has the count that was put in it");

  stalls::incidents::Collection collection;
  collection.add(as_file(input));
  const stalls::incidents::Collection::Result found = std::move(collection).finish();
  std::string text = ranking_text(found.incidents, 10) + ranking_json(found.incidents, found.warnings) +
                     page_of(found.incidents, found.warnings);
  for (const auto* reports : {&found.incidents, &found.others}) {
    for (const stalls::Report& report : *reports) {
      const stalls::Report* const pointer = &report;
      text += text_of(report, {.is_saved = true}) + stalls::folded({&pointer, 1}) + to_json(report) +
              stalls::trace_of({&pointer, 1}, {});
    }
  }
  for (const stalls::Report& answer : found.others) text += stalls::incidents::page_of(answer, {});
  std::ranges::replace(text, '\n', ' ');
  require(printable(text) == text, "reports are printable");
}

}  // namespace lockfilter::test
