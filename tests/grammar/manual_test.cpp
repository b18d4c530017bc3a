// Keeps the manual in step with the code.
#include <gmock/gmock.h>

#include <filesystem>

#include "base/file.hpp"
#include "base/text.hpp"
#include "grammar/lock_names.hpp"
#include "grammar/parse.hpp"

namespace lockfilter::grammar {
namespace {

std::string as_code(std::string_view text) { return text.empty() ? "" : concat("`", text, "`"); }

std::string table_of_fields() {
  std::string table;
  for (const Field& field : built_in_fields()) {
    std::vector<std::string> names{as_code(field.name)}, values;
    for (const std::string_view alias : field.aliases) names.push_back(as_code(alias));
    for (const Constant& constant : field.constants) values.push_back(as_code(constant.name));
    table += concat("| ", join(names, ", "), " | ", field.meaning, " | ", as_code(field.perf_option), " | ",
                    join(values, " "), " |\n");
  }
  return table;
}

TEST(Manual, HasEveryFieldAndLockWord) {
  const std::string manual = read_file(LOCKFILTER_SOURCE_DIR "/docs/language.md");
  EXPECT_NE(manual.find(table_of_fields()), std::string::npos) << "docs/language.md needs:\n"
                                                               << table_of_fields();
  for (const LockWord& word : lock_words())
    EXPECT_NE(manual.find(as_code(word.name)), std::string::npos) << word.name;
}

TEST(Manual, ItsFiltersParse) {
  std::size_t filters = 0;
  for (const auto& page : std::filesystem::directory_iterator(LOCKFILTER_SOURCE_DIR "/docs")) {
    const std::string text = read_file(page.path());
    bool in_block = false;
    for (const std::string_view line : split(text, '\n')) {
      if (line.starts_with("```")) {
        in_block = line == "```filter";
      } else if (in_block) {
        EXPECT_NO_THROW(parse(line)) << line;
        ++filters;
      }
    }
  }
  EXPECT_GT(filters, 0);
}

}  // namespace
}  // namespace lockfilter::grammar
