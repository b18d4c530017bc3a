// flock, POSIX and OFD locks.
#include <fcntl.h>
#include <sys/file.h>

#include "tests/record/recording.hpp"
#include "tests/support/scratch.hpp"
#include "tests/unreported/scene.hpp"

namespace lockfilter::test {
namespace {

using testing::ElementsAre;

/// The descriptor is left open, for the process's life.
int lock_file(const std::string& path, const std::string& way, bool is_shared = false) {
  const int file = ::open(path.c_str(), O_RDWR);
  struct flock all {};
  all.l_type = is_shared ? F_RDLCK : F_WRLCK;
  way == "flock" ? ::flock(file, is_shared ? LOCK_SH : LOCK_EX)
                 : ::fcntl(file, way == "ofd" ? F_OFD_SETLKW : F_SETLKW, &all);
  return file;
}

class FileLocks : public testing::TestWithParam<std::string> {
 protected:
  std::function<int()> keeping(const std::string& file, bool is_shared = false) const {
    return [=] { return lock_file(file, GetParam(), is_shared) + ::pause(); };
  }

  const Scratch scratch;
  const std::string path = scratch.write("xtables.lock", ""), name = formatted("flock(\"{}\")", path);
};

TEST_P(FileLocks, HaveTheirFileAndTheirHolderAsTheyComeAndGo) {
  const auto using_for = [&](int inside_us, bool is_shared) {
    return [=, this] {
      const int file = lock_file(path, GetParam(), is_shared);
      ::usleep(inside_us);
      ::close(file);
      ::usleep(3000);
    };
  };
  const Process holder(looping("holder", using_for(40'000, false))),
      victim(looping("victim", using_for(100, true)));
  const Blame blame({"-p", std::to_string(victim.pid()), "--duration", "1s"});
  EXPECT_EQ(blame.lock().at("label"), name) << blame;
  EXPECT_EQ(blame.lock().at("kind"), "flock");
  EXPECT_EQ(blame.lock().at("victims").at(0).at("mode"), "R");
  EXPECT_GT(blame.share_with({{"comm", "holder"}, {"cause", "timer"}, {"evidence", "owner"}}), 0.85) << blame;
}

TEST_P(FileLocks, TakenInOppositeOrdersAreACycle) {
  const std::string other = scratch.write("other.lock", ""), cue = scratch.path("go");
  const Caller first("first", [&] {
    lock_file(path, GetParam());
    while (::access(cue.c_str(), F_OK) != 0) ::usleep(200'000);

    return keeping(other)();
  });
  const Caller second("second", [&] { return lock_file(other, GetParam()) + lock_file(path, GetParam()); });
  const Caller third("third", keeping(path));
  EXPECT_THAT(names_in(Why({"-p", std::to_string(third.pid())}).chains.at(0)), ElementsAre("third", "first"));
  if (GetParam() == "posix") return;  // The kernel itself refuses a cycle of those.

  scratch.write("go", "");
  Json chain;
  EXPECT_TRUE(eventually([&] {
    return (chain = Why({"-p", std::to_string(second.pid())}).chains.at(0)).at("cycle") == true;
  }));
  EXPECT_THAT(names_in(chain), ElementsAre("second", "first"));
  EXPECT_EQ(waits_for(chain, 1).at("object"), other);
}

TEST_P(FileLocks, AFilterKeepsTheirHoldersAndWaitersAndNoOthers) {
  const std::string other = scratch.write("other.lock", "");
  const Caller reader("reader", keeping(path, true)), writer("writer", keeping(path)),
      stranger("stranger", keeping(other));
  const auto kept_by = [&](const std::string& filter) {
    const Recording recording({filter, "-p",
                               formatted("{},{},{}", reader.pid(), writer.pid(), stranger.pid()),
                               "--duration", "100ms"});
    std::set<std::string> names;
    for (const report::Row& row : recording.rows()) names.emplace(row.comm);
    return names;
  };
  const std::string strangers = formatted("flock(\"{}\")", other);
  EXPECT_THAT(kept_by(formatted("lock_held({})", name)), ElementsAre("reader"));
  EXPECT_THAT(kept_by(formatted("lock_held({}):W || lock_held({}):W", name, strangers)),
              ElementsAre("stranger"));
  EXPECT_THAT(kept_by(formatted("lock_blocking({}) || lock_blocking({})", name, strangers)),
              ElementsAre("reader"));
  EXPECT_THAT(kept_by(formatted("lock_waiting({}):W && !lock_waiting(flock):R", name)),
              ElementsAre("writer"));
}

INSTANTIATE_TEST_SUITE_P(Each, FileLocks, testing::Values("flock", "posix", "ofd"),
                         [](const auto& each) { return each.param; });

TEST(NativeFileLocks, OneThatOutlivesItsTakerIsHeldByWhoeverHasTheFile) {
  const Scratch scratch;
  const std::string path = scratch.write("job.lock", "");
  const Ready job({"sh", "-c", "exec 9>$0; flock 9; echo ready; exec sleep 1000", path});
  const Caller waiter("waiter", [&] { return lock_file(path, "flock"); });
  const std::string pid = std::to_string(waiter.pid());
  EXPECT_THAT(names_in(Why({"-p", pid}).chains.at(0)), ElementsAre("waiter", "sleep"));
  EXPECT_THAT(names_in(Blame({"-p", pid, "--duration", "300ms"}).json.at("chains").at(0)),
              ElementsAre("waiter", "sleep"));
}

TEST(NativeFileLocks, AFilterFindsSqlitesWriter) {
  const Scratch scratch;
  const std::string start = "import sqlite3, sys, time; db = sqlite3.connect(sys.argv[1], timeout=1000); ",
                    ready = "print('ready', flush=True); ", write = "db.execute('begin exclusive'); ";
  const Ready first({"python3", "-c", start + write + ready + "time.sleep(1000)", scratch.path("db")});
  const Ready second({"python3", "-c", start + ready + write, scratch.path("db")});
  const Recording recording({formatted("lock_held(flock(\"{}\")):W", scratch.path("db")), "-p",
                             first.id() + "," + second.id(), "--duration", "200ms"});
  ASSERT_FALSE(recording.rows().empty());
  for (const report::Row& row : recording.rows()) EXPECT_EQ(row.pid, first.pid());
}

}  // namespace
}  // namespace lockfilter::test
