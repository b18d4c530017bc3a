// Every filter that the manual shows compiles on a real kernel.
#include <filesystem>
#include <regex>
#include <set>

#include "base/file.hpp"
#include "base/text.hpp"
#include "lockfilter/lockfilter.hpp"
#include "profile/record/event_filter.hpp"
#include "tests/record/recording.hpp"

namespace lockfilter::test {
namespace {

/// A filter, and the tracepoint whose fields it may use.
using Example = std::pair<std::string, Words>;

/// Finds the lines of "filter" blocks, and the quoted filters in commands and code.
void find_examples(const std::string& page, std::set<Example>& examples) {
  static const std::regex quoted(R"re('([^']*lock_[a-z]+\([^']*)'|compile\("([^"]*)")re"),
      tracepoint(R"( -e (\w+:\w+) )"), process("@[0-9]+");
  bool in_block = false;
  for (const std::string_view view : split(page, '\n')) {
    const std::string line(view);
    std::smatch filter, event;
    if (line.starts_with("```")) {
      in_block = line == "```filter";
    } else if (in_block) {
      examples.insert({line, {}});
    } else if (line.find("(L)") == std::string::npos && line.find("lock_") != std::string::npos &&
               std::regex_search(line, filter, quoted)) {
      examples.emplace(std::regex_replace(filter.str(1) + filter.str(2), process, "@1"),
                       std::regex_search(line, event, tracepoint) ? Words{event[1]} : Words{});
    }
  }
}

TEST(Manual, ItsFiltersCompile) {
  std::set<Example> examples;
  find_examples(run_lockfilter({"__manual"}).out, examples);
  find_examples(read_file(LOCKFILTER_SOURCE_DIR "/README.md"), examples);
  for (const auto& page : std::filesystem::recursive_directory_iterator(LOCKFILTER_SOURCE_DIR "/docs")) {
    if (page.path().extension() == ".md") find_examples(read_file(page.path()), examples);
  }
  EXPECT_GE(examples.size(), 12);

  const Kernel kernel = Kernel::running();
  for (const auto& [filter, event_names] : examples) {
    try {
      Words warnings;
      auto events = record::parse_events(event_names, {}, warnings);
      record::compile_for_events(filter, kernel, events, {}, warnings);
    } catch (const Error& error) {
      ADD_FAILURE() << filter << ": " << error.what();
    }
  }
}

}  // namespace
}  // namespace lockfilter::test
