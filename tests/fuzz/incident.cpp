// A file of incidents, through the reader and into each kind of report.
#include <algorithm>

#include "incidents/collection.hpp"
#include "incidents/heading.hpp"
#include "incidents/views.hpp"
#include "tests/fuzz/fuzzer.hpp"

namespace lockfilter::test {

void check(std::string_view input) {
  // Watch reads this much of the files that it finds in its folder.
  const std::uint64_t count = incidents::heading_of(incidents::with_removed_before(input, 0)).removed_before;
  require(count == 0, "a heading has the count that was put in it");

  incidents::Collection collection;
  collection.add(as_file(input));
  const incidents::Collection::Result found = std::move(collection).finish();
  std::string text = ranking_text(found.incidents, 10) + incidents::folded(found.incidents) +
                     page_of(found.incidents, found.warnings);
  for (const incidents::Saved& incident : found.incidents) text += text_of(incident);
  std::ranges::replace(text, '\n', ' ');
  require(printable(text) == text, "reports are printable");
}

}  // namespace lockfilter::test
