#include <gmock/gmock.h>

#include <filesystem>
#include <set>

#include "base/file.hpp"
#include "base/text.hpp"
#include "stalls/incidents/files.hpp"
#include "tests/support/scratch.hpp"

namespace lockfilter::stalls::incidents {
namespace {

using testing::ElementsAre;

class Folders : public testing::Test {
 protected:
  struct Stall {
    int number = 0, second = number, milliseconds = 250;
    std::uint64_t run = 0xa;
    bool is_ongoing = false;
    const char* host = "web1";
  };

  static WallTime start_of(const Stall& stall) {
    return WallTime{std::chrono::seconds{1'700'000'000 + stall.second}};
  }
  static std::string id(const Stall& stall) { return id_of(start_of(stall), stall.run, stall.number); }

  Folder with_room_for(int files) const { return {scratch.path(), files * 1000U + 100}; }

  static void save(Folder& folder, const Stall& stall) {
    std::string text = formatted("{}{}{}{}{}{}{}{}{}000000}}", R"({"started": ")", rfc_3339(start_of(stall)),
                                 R"(", "host": ")", stall.host, R"(", "ongoing": )",
                                 stall.is_ongoing ? "true" : "false", R"(, "summary": "\"duration_ns\": 1",)",
                                 R"( "removed_before": 0, "duration_ns": )", stall.milliseconds);
    text.resize(1000, ' ');
    folder.save(id(stall), text);
  }

  std::set<std::uint64_t> numbers_of(std::uint64_t run = 0xa) const {
    std::set<std::uint64_t> numbers;
    for (const auto& entry : std::filesystem::directory_iterator(scratch.path())) {
      const auto parts = parse_id(entry.path().stem());
      if (parts && parts->run == run && entry.path().extension() == ".json") numbers.insert(parts->number);
    }
    return numbers;
  }

  std::uint64_t removals_told() const {
    std::uint64_t sum = 0;
    for (const auto& entry : std::filesystem::directory_iterator(scratch.path()))
      sum += heading_of(read_file(entry.path())).removed_before;
    return sum;
  }

  static constexpr int hour = 3600;
  const test::Scratch scratch;
};

TEST_F(Folders, LoseTheirOldestIncidentsAndNothingElse) {
  const std::string bulk(5000, 'x');
  EXPECT_EQ(id({0}), "lockfilter-20231114T221320.000Z-00000000000a-0");
  const std::vector<std::string> others{"notes.json", "lockfilter-kept.json", id({0}) + ".json.bak",
                                        id({0}) + " copy.json", ".other.tmp"};
  for (const std::string& name : others) scratch.write(name, bulk);
  ASSERT_EQ(::symlink("notes.json", scratch.path(id({0}) + ".json").c_str()), 0);
  const std::string abandoned = scratch.write(formatted(".{}.json.tmp", id({9})), "{");

  Folder folder = with_room_for(2);
  for (const int number : {1, 2, 3, 3}) save(folder, {number, number * hour});
  EXPECT_THAT(numbers_of(), ElementsAre(0, 2, 3));
  for (const std::string& name : others) EXPECT_EQ(read_file(scratch.path(name)), bulk);
  EXPECT_FALSE(try_read_file(abandoned));
}

TEST_F(Folders, KeepAFirstStallThatIsAlsoTheLongestAndCountTheRest) {
  Folder folder = with_room_for(2);
  save(folder, {.number = 1, .milliseconds = 3000});
  for (int number = 2; number <= 61; ++number) save(folder, {number});
  save(folder, {61});
  EXPECT_THAT(numbers_of(), ElementsAre(1, 61));
  EXPECT_EQ(folder.removed(), 59);
  EXPECT_EQ(removals_told(), 59);
}

TEST_F(Folders, KeepTheFirstAndTheLongestOfEachFloodAcrossARestart) {
  {
    Folder folder = with_room_for(8);
    for (int number = 1; number <= 30; ++number)
      save(folder, {.number = number, .milliseconds = number == 9 ? 900 : 250});
  }
  Folder folder = with_room_for(8);
  for (int number = 1; number <= 30; ++number)
    save(folder, {number, hour + number, number == 5 ? 3000 : 250, 0xb});
  EXPECT_THAT(numbers_of(0xa), ElementsAre(1, 9));
  EXPECT_THAT(numbers_of(0xb), ElementsAre(1, 5, 27, 28, 29, 30));
  EXPECT_EQ(removals_told(), 52);
}

TEST_F(Folders, LeaveHalfOfTheirRoomToTheLatestFlood) {
  Folder folder = with_room_for(9);
  for (int number = 1; number <= 20; ++number) save(folder, {number, number * hour});
  for (int number = 21; number <= 60; ++number) save(folder, {number, 21 * hour + number});
  EXPECT_THAT(numbers_of(), ElementsAre(18, 19, 20, 21, 56, 57, 58, 59, 60));
}

TEST_F(Folders, KeepAHangThatGoesOn) {
  Folder folder = with_room_for(4);
  save(folder, {.number = 1, .milliseconds = 3000});
  save(folder, {.number = 2, .milliseconds = 1000, .is_ongoing = true});
  for (int number = 3; number <= 20; ++number) save(folder, {number});
  EXPECT_THAT(numbers_of(), ElementsAre(1, 2, 19, 20));
}

TEST_F(Folders, LoseTheOldestFirstAfterTheClockStepsBack) {
  std::optional<Folder> folder(std::in_place, scratch.path(), 4100);
  for (int number = 1; number <= 4; ++number) save(*folder, {number, number * 100});
  // From the clock's new point of view, those were written in an hour's time.
  for (const auto& entry : std::filesystem::directory_iterator(scratch.path()))
    std::filesystem::last_write_time(entry, entry.last_write_time() + std::chrono::hours{1});
  for (int number = 5; number <= 7; ++number) save(*folder, {number, number * 100 - hour});
  EXPECT_THAT(numbers_of(), ElementsAre(4, 5, 6, 7));

  folder.emplace(scratch.path(), 4100);
  for (int number = 1; number <= 2; ++number) save(*folder, {number, 800 + number * 100 - hour, 250, 0xb});
  EXPECT_THAT(numbers_of(0xa), ElementsAre(6, 7));
  EXPECT_THAT(numbers_of(0xb), ElementsAre(1, 2));
}

TEST_F(Folders, LoseAnotherRunsFilesOnlyOnceItHasEnded) {
  Folder small = with_room_for(2);
  {
    Folder large = with_room_for(100);
    for (int number = 1; number <= 5; ++number) save(large, {number, number * hour});
    small.prepare();
    for (int number = 1; number <= 5; ++number) save(small, {number, number * hour, 250, 0xb});
    EXPECT_THAT(numbers_of(0xa), ElementsAre(1, 2, 3, 4, 5));
    EXPECT_THAT(numbers_of(0xb), ElementsAre(4, 5));
  }
  save(small, {6, 6 * hour, 250, 0xb});
  EXPECT_THAT(numbers_of(0xa), ElementsAre());
  EXPECT_THAT(numbers_of(0xb), ElementsAre(5, 6));
}

TEST_F(Folders, LoseAnotherHostsFilesOnlyWhereNoOtherMachineCanHaveSavedThem) {
  for (const auto& [run, host] : {std::pair(0xaU, "web2"), std::pair(0xcU, "web1")}) {
    Folder earlier = with_room_for(100);
    for (int number = 1; number <= 3; ++number) save(earlier, {number, number * hour, 250, run, false, host});
  }
  {
    Folder shared(scratch.path(), 2100, [](const Fd&) { return true; });
    shared.prepare();
    for (int number = 4; number <= 6; ++number) save(shared, {number, number * hour, 250, 0xb});
    EXPECT_THAT(numbers_of(0xa), ElementsAre(1, 2, 3));
    EXPECT_THAT(numbers_of(0xb), ElementsAre(5, 6));
    EXPECT_THAT(numbers_of(0xc), ElementsAre());
  }
  with_room_for(2).prepare();
  EXPECT_THAT(numbers_of(0xa), ElementsAre());
}

}  // namespace
}  // namespace lockfilter::stalls::incidents
