// Keeps the manual in step with the code.
#include <gmock/gmock.h>

#include "base/file.hpp"
#include "base/text.hpp"
#include "grammar/fields.hpp"
#include "grammar/lock_names.hpp"

namespace lockfilter::grammar {
namespace {

std::string as_code(std::string_view text) { return text.empty() ? "" : formatted("`{}`", text); }

std::string table_of_fields() {
  std::string table;
  for (const Field& field : built_in_fields()) {
    std::vector<std::string> names{as_code(field.name)}, values;
    for (const std::string_view alias : field.aliases) names.push_back(as_code(alias));
    for (const std::string_view constant : field.some_constants()) values.push_back(as_code(constant));
    table += formatted("| {} | {} | {} | {} |\n", join(names, ", "), field.meaning,
                       as_code(field.perf_option), join(values, " "));
  }
  return table;
}

TEST(Manual, HasEveryFieldAndLockWord) {
  const std::string manual = read_file(LOCKFILTER_SOURCE_DIR "/docs/reference/language.md");
  EXPECT_NE(manual.find(table_of_fields()), std::string::npos) << "docs/reference/language.md needs:\n"
                                                               << table_of_fields();
  for (const LockWord& word : lock_words())
    EXPECT_NE(manual.find(as_code(word.name)), std::string::npos) << word.name;
}

}  // namespace
}  // namespace lockfilter::grammar
