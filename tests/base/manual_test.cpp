#include <gtest/gtest.h>

#include <filesystem>
#include <regex>

#include "base/file.hpp"
#include "base/text.hpp"

namespace lockfilter {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> pages_in(const std::string& folder) {
  std::vector<fs::path> pages;
  for (const auto& entry : fs::recursive_directory_iterator(LOCKFILTER_SOURCE_DIR "/" + folder)) {
    if (entry.path().extension() == ".md") pages.push_back(entry.path());
  }
  return pages;
}

bool has_heading(const fs::path& page, const std::string& anchor) {
  const std::string text = read_file(page);
  return std::ranges::any_of(split(text, '\n'), [&](std::string_view line) {
    std::string own;
    for (const unsigned char c : line.starts_with('#') ? line.substr(line.find(' ') + 1) : "") {
      if (std::isalnum(c) != 0 || c == ' ' || c == '-' || c == '_') own += c == ' ' ? '-' : std::tolower(c);
    }
    return own == anchor;
  });
}

TEST(Manual, EveryLinkLeadsToAFileAndItsHeading) {
  std::vector<fs::path> pages = pages_in("docs");
  pages.insert(pages.end(), {LOCKFILTER_SOURCE_DIR "/README.md", LOCKFILTER_SOURCE_DIR "/CHANGELOG.md"});
  const std::regex link(R"(\]\(([^)# :]*)#?([^) :]*)\))");
  for (const fs::path& page : pages) {
    const std::string text = read_file(page);
    for (std::sregex_iterator each(text.begin(), text.end(), link), end; each != end; ++each) {
      const fs::path file = each->length(1) > 0 ? page.parent_path() / each->str(1) : page;
      EXPECT_TRUE(fs::exists(file) && (each->length(2) == 0 || has_heading(file, each->str(2))))
          << page << ": " << each->str();
    }
  }
}

TEST(Manual, TheGuideIsShort) {
  std::size_t words = 0;
  for (const fs::path& page : pages_in("docs/guide")) {
    std::istringstream text(read_file(page));
    words += std::distance(std::istream_iterator<std::string>(text), {});
  }
  EXPECT_GT(words, 0);
  EXPECT_LT(words, 6000);
}

}  // namespace
}  // namespace lockfilter
