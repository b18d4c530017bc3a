// Runs the commands of the guide, page by page, as a reader would.
#include <regex>

#include "base/file.hpp"
#include "base/text.hpp"
#include "tests/blame/scene.hpp"
#include "tests/support/scratch.hpp"

namespace lockfilter::test {
namespace {

/// The guest is root, has the build in place of the package, and runs a service that is slow.
const std::string prologue = R"sh(set -e
  PATH=$(dirname $0):$PATH; stalls=$1; cd $2
  sudo() { "$@"; }
  start() { mkfifo ready; "$stalls" "$@" >ready & started+=" $!"; read -r <ready; rm ready; }
  end() { kill $started; echo max >/sys/fs/cgroup/mon/cpu.max; wait; umount -ql /srv; }
  trap 'end 2>/dev/null || true' EXIT
  mkdir -p /var/lib /sys/fs/cgroup/system.slice/app.service
  [[ $3 == tutorial ]] || { start throttled; echo $! >/sys/fs/cgroup/system.slice/app.service/cgroup.procs; }
)sh";

struct Page {
  std::string script = prologue;
  std::size_t commands = 0;
  Words promised;  ///< How the lines that it shows for a cause and a remedy start.
};

/// tests/package runs what the packages bring. A guest has no apt and no systemd.
bool needs_real_machine(const std::string& command) {
  return std::regex_search(command, std::regex(R"(^(\./dev|sudo apt|sudo systemctl) )"));
}

Page read_page(const std::string& name) {
  const std::regex background("^sudo /usr/libexec/lockfilter/stalls (.*) &$"),
      answer("^(cause|try): [a-z]+ [a-z]+");
  const std::string text = read_file(formatted("{}/docs/guide/{}.md", LOCKFILTER_SOURCE_DIR, name));
  Page page;
  std::string_view block;
  for (const std::string_view view : split(text, '\n')) {
    const std::string line(view.substr(block == "console" && view.starts_with("$ ") ? 2 : 0));
    if (view.starts_with("```")) {
      block = view.substr(3);
    } else if ((block == "sh" || line != view) && !needs_real_machine(line)) {
      page.script += std::regex_replace(line, background, "start $1") + '\n';
      ++page.commands;
    } else if (std::smatch start; name == "tutorial" && std::regex_search(line, start, answer)) {
      page.promised.push_back(start.str());
    }
  }
  return page;
}

class Guide : public testing::TestWithParam<std::string> {};

TEST_P(Guide, EveryCommandWorks) {
  const Scratch scratch;
  const Page page = read_page(GetParam());
  ASSERT_GT(page.commands, 0);
  const Outcome outcome =
      run({"bash", "-c", page.script, lockfilter_path, stalls_path, scratch.path(), GetParam()});
  EXPECT_EQ(outcome.status, 0) << outcome;
  std::size_t place = 0;
  for (const std::string& line : page.promised)
    ASSERT_NE(place = outcome.out.find(line, place + 1), std::string::npos) << line << " in " << outcome;
  const std::map<std::string, std::string> findings{{"slow-service", "app.service "},
                                                    {"stuck-machine", "scraper"},
                                                    {"leaving-it-on", "incident"},
                                                    {"filtering-perf", "/mon  read"},
                                                    {"tutorial", "backup"}};
  EXPECT_THAT(outcome.out,
              testing::HasSubstr(findings.contains(GetParam()) ? findings.at(GetParam()) : "yes  filters"));
}

INSTANTIATE_TEST_SUITE_P(Guest, Guide,
                         testing::Values("install", "tutorial", "slow-service", "stuck-machine",
                                         "leaving-it-on", "filtering-perf", "troubleshooting"));

}  // namespace
}  // namespace lockfilter::test
