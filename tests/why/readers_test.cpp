// Readers that took their lock before we started, among tasks that only look like them.

#include <list>

#include "base/file.hpp"
#include "tests/held/truth.hpp"
#include "tests/support/scratch.hpp"
#include "tests/why/why.hpp"

namespace lockfilter::test {
namespace {

struct Hang {
  std::string prefix, lock;  ///< Of its scripts, and of each of their words.
  std::string write = "write", end_write = "end_write";
  Actor reader, writer;
};

bool lists(const Json& tasks, pid_t tid) {
  return std::ranges::any_of(tasks, [&](const Json& task) { return task.at("tid") == tid; });
}

/// It also checks that nobody else is charged as a holder.
bool is_listed_in(const Blame& blame, const Hang& hang) {
  for (const Json& lock : blame.json.at("locks")) {
    if (!lists(lock.at("victims"), hang.writer.tid()) || lock.at("unfinished_waits") == 0) continue;
    for (const Json& holder : lock.at("holders")) {
      EXPECT_EQ(holder.at("tid"), hang.reader.tid()) << lock;
      EXPECT_EQ(holder.at("evidence"), "stack");
    }
    return lists(lock.at("suspects"), hang.reader.tid());
  }
  return false;
}

TEST(GuestOldReaders, AreListedAmongTwoHundredDecoysAndNoDecoyIsCalledAHolder) {
  constexpr std::size_t files = 18, decoy_count = 200;
  guest_kernel();
  const Scratch scratch;
  std::list<Fd> opened;
  std::list<Hang> hangs;
  for (std::size_t i = 0; i < files; ++i) {
    const Fd& file = opened.emplace_back(open_for_reading(scratch.write(std::to_string(i), "")));
    Hang& hang = hangs.emplace_back();
    hang.prefix = formatted("at={} ", hex(true_address("inode::i_rwsem", file.get())));
    hang.lock = "chosen";
    hang.write = "rwsem";
    hang.end_write = "end_rwsem";
  }
  for (const char* name : {"rwsem_a", "rwsem_b"}) hangs.emplace_back().lock = name;

  // All sleep in the same function as the readers. Every other one has read a lock in that very system call:
  // half of those before the true reader came, and half after.
  std::list<Actor> decoys;
  const auto add_decoys = [&] {
    auto hang = hangs.begin();
    for (std::size_t i = 0; i < decoy_count / 2; ++i) {
      const std::string reading = formatted("{}{}.read {}.end_read ", hang->prefix, hang->lock, hang->lock);
      decoys.emplace_back().block_on((i % 2 == 0 ? reading : "") + "task.hang");
      if (i % 2 == 0 && ++hang == hangs.end()) hang = hangs.begin();
    }
  };
  const AtEnd release{[&] {
    act("task.free");
    for (Hang& hang : hangs) {
      hang.writer.finish();
      hang.writer.act(formatted("{}{}.{}", hang.prefix, hang.lock, hang.end_write));
    }
  }};
  add_decoys();
  for (Hang& hang : hangs) hang.reader.block_on(formatted("{}{}.hung_read", hang.prefix, hang.lock));
  add_decoys();
  for (Hang& hang : hangs) hang.writer.block_on(formatted("{}{}.{}", hang.prefix, hang.lock, hang.write));

  const Why why({"-p", std::to_string(::getpid())});
  const Blame blame({"-p", std::to_string(::getpid()), "--duration", "500ms"});
  std::size_t listed_by_why = 0, first_in_why = 0, listed_by_blame = 0, suspects = 0;
  for (const Hang& hang : hangs) {
    const Json& chain = why.of(hang.writer.tid());
    EXPECT_EQ(waits_for(chain).at("holder_count"), 1) << chain;
    EXPECT_NE(chain.at("links").back().at("evidence"), "owner") << chain;
    listed_by_why += lists(waits_for(chain).at("suspects"), hang.reader.tid()) ? 1 : 0;
    first_in_why += tids_in(chain).back() == hang.reader.tid() ? 1 : 0;
    suspects += waits_for(chain).at("suspect_count").get<std::size_t>();

    listed_by_blame += is_listed_in(blame, hang) ? 1 : 0;
  }
  std::cout << "of " << hangs.size() << " readers, why lists " << listed_by_why << " and puts "
            << first_in_why << " first, among " << suspects << " suspects; blame lists " << listed_by_blame
            << "\n";
  EXPECT_GE(listed_by_why, 0.95 * hangs.size());
  EXPECT_GE(first_in_why, 0.95 * hangs.size());
  EXPECT_GE(listed_by_blame, 0.95 * hangs.size());
}

}  // namespace
}  // namespace lockfilter::test
