// What the packages hold, and that their command does the main job.
#include <gmock/gmock.h>

#include <regex>

#include "base/text.hpp"
#include "grammar/fields.hpp"
#include "tests/package/packages.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/stalls.hpp"

namespace lockfilter::test {
namespace {

using testing::ContainsRegex;

/// `lockfilter` is a shell's words for the command.
void expect_main_job(const std::string& setup, const std::string& lockfilter, const std::string& prefix) {
  const Stall stall({"smaps"});
  const Outcome outcome =
      script(formatted("{}\n{} blame -p $2 --duration 1s\n{} record 'lock_held(mmap_lock):W' -p $2 -g -e "
                       "cpu-clock --duration 1s\n{} report",
                       setup, lockfilter, lockfilter, lockfilter),
             {prefix, stall.victim()});
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_THAT(outcome.out,
              ContainsRegex(formatted("^app[^\n]*% on locks[^\n]*\n\nmmap_lock@{} [^\n]*\n *[0-9]+%  scraper",
                                      stall.pid())));
  EXPECT_THAT(outcome.out, ContainsRegex("100.0%[^\n]* mmap_lock[^\n]*\n100.0%[^\n]* app"));
}

TEST(NativePackages, BothBringEverything) {
  const Words both{"bin/lockfilter",
                   "include/lockfilter/lockfilter.h",
                   "include/lockfilter/lockfilter.hpp",
                   "lib/liblockfilter.so",
                   "lib/liblockfilter.so.0",
                   "lib/cmake/lockfilter/lockfilter-config.cmake",
                   "lib/pkgconfig/lockfilter.pc",
                   "lib/systemd/system/lockfilter-watch.service",
                   "share/lockfilter/lockfilter.dashboard.json",
                   "share/lockfilter/lockfilter.rules.yml",
                   "share/bash-completion/completions/lockfilter",
                   "share/doc/lockfilter/docs/guide/tutorial.md",
                   "libexec/lockfilter/stalls"};
  const auto files = [](const std::string& prefix) {
    const std::string listing = run({"find", prefix, "-xtype", "f", "-printf", "%P\n"}).out;
    const auto paths = split(listing, '\n');
    return Words(paths.begin(), paths.end());
  };
  for (const std::string& prefix : {deb_prefix(), tarball_prefix()})
    EXPECT_THAT(files(prefix), testing::IsSupersetOf(both));
  EXPECT_THAT(files(deb_prefix()), testing::IsSupersetOf({"share/zsh/vendor-completions/_lockfilter",
                                                          "share/doc/lockfilter/copyright"}));
  EXPECT_THAT(files(tarball_prefix()), testing::IsSupersetOf({"share/zsh/site-functions/_lockfilter",
                                                              "share/doc/lockfilter/licences/libdw-dev"}));
  EXPECT_EQ(script("dpkg-deb --fsys-tarfile $1 | tar -t | grep -v '^\\./usr/' || true", {deb_path}).out, "");
  EXPECT_THAT(run({"dpkg-deb", "--field", deb_path, "Depends"}).out,
              Says("libbpf1", "libdw1", "libtraceevent1"));
}

TEST(NativePackages, TheUnitIsSoundAndHardenedAndNothingEnablesIt) {
  // The unit names the command without a path, and the package is not installed.
  const Outcome outcome = script(
      "sed \"s|^ExecStart=|&$1/bin/|\" $1/lib/systemd/system/lockfilter-watch.service "
      ">lockfilter-watch.service\n"
      "MANPATH=$1/share/man systemd-analyze verify ./lockfilter-watch.service\n"
      "systemd-analyze security --offline=true --threshold=35 ./lockfilter-watch.service >/dev/null\n"
      "dpkg-deb --ctrl-tarfile $2 | tar -xO | grep -E 'systemctl|deb-systemd' || find $1 -name '*.wants'",
      {deb_prefix(), deb_path});
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(outcome.out + outcome.err, "");
}

TEST(NativePackages, TheDebsCommandDoesTheMainJob) { expect_main_job("", "$1/bin/lockfilter", deb_prefix()); }

TEST(GuestPackages, TheLoneBinaryNeedsNoLibraryAtAll) {
  expect_main_job(
      "cp $1/bin/lockfilter .; mkdir proc sys; mount --rbind /proc proc; mount --rbind /sys sys; "
      "mount --make-rprivate proc; mount --make-rprivate sys; trap 'umount -l proc sys' EXIT",
      "chroot . /lockfilter", tarball_prefix());
}

TEST(NativePackages, TheLoneBinaryFiltersPerfAndSaysWhatItCannotLoad) {
  const Outcome outcome = script(
      "$1/bin/lockfilter run 'comm == \"true\"' -- perf record -q -N -e faults -c 1 -- env true\n"
      "perf script -F comm | sort -u\nDEBUGINFOD_URLS=file:///none $1/bin/lockfilter report --debuginfod",
      {tarball_prefix()});
  EXPECT_EQ(trim(outcome.out), "true") << outcome;
  EXPECT_THAT(outcome.err, Says("needs libdebuginfod", "static binary"));
}

std::string man_page(int section) {
  const Outcome outcome = run({"env", "MANWIDTH=1000", "LC_ALL=C", "man", "--warnings", "-M",
                               deb_prefix() + "/share/man", std::to_string(section), "lockfilter"});
  EXPECT_EQ(outcome.err, "");
  return outcome.out;
}

TEST(NativePackages, TheManPagesHaveEveryOptionAndField) {
  const std::string commands = man_page(1), language = man_page(7);
  const std::regex option("--[a-z-]+");
  for (const char* command :
       {"blame", "why", "watch", "record", "report", "run", "attach", "compile", "locks", "doctor"}) {
    EXPECT_THAT(commands, Says(formatted("lockfilter {} ", command)));
    const std::string help = run_lockfilter({command, "--help"}).out;
    for (const std::string& name : Words(std::sregex_token_iterator(help.begin(), help.end(), option), {}))
      EXPECT_NE(commands.find(name), std::string::npos) << name;
  }
  EXPECT_THAT(commands, Says("CAP_PERFMON", "EXIT CODES"));
  for (const grammar::Field& field : grammar::built_in_fields())
    EXPECT_NE(language.find(field.name), std::string::npos) << field.name;
  EXPECT_THAT(language, Says("lock_held(rtnl_mutex) || lock_held(namespace_sem):W", "|| and ,"));
}

}  // namespace
}  // namespace lockfilter::test
