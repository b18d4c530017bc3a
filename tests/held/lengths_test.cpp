// The exact verdict of held_for. A short hold is sure to be short only where the clock counts instructions.
#include "tests/held/forms.hpp"

namespace lockfilter::test {
namespace {

struct Kind {
  std::string lock, mode, take, drop;
};

const std::vector<Kind> timed_kinds{{"mutex_a", "", "mutex_a.take", "mutex_a.drop"},
                                    {"mutex", "", "mutex_a.killable", "mutex_a.drop"},
                                    {"&truth_objects as mutex", "", "slab_mutex.try", "slab_mutex.drop"},
                                    {"rt_a", "", "rt_a.take", "rt_a.drop"},
                                    {"rwsem_a", ":R", "rwsem_a.read", "rwsem_a.end_read"},
                                    {"rwsem_a", ":W", "rwsem_a.write", "rwsem_a.end_write"},
                                    {"mmap_lock", ":W", "mmap.write", "mmap.end_write"},
                                    {"mmap_lock@any", ":R", "mmap.read", "mmap.end_read"},
                                    {"percpu_a", ":W", "percpu_a.write", "percpu_a.end_write"},
                                    {"semaphore_a", "", "semaphore_a.take", "semaphore_a.drop"},
                                    {"srcu_a", ":R", "srcu_a.read", "srcu_a.end_read"},
                                    {"spin_a", "", "spin_a.take", "spin_a.drop"},
                                    {"rwlock_a", ":R", "rwlock_a.read", "rwlock_a.end_read"}};

std::string held_for(const Kind& kind, std::string_view length) {
  return formatted("held_for({}){} {}", kind.lock, kind.mode, length);
}

TEST(CountedHeldFor, TurnsAsEachKindOfHoldGrowsAndStartsAgainWithTheNext) {
  Filters filters;
  for (const Kind& kind : timed_kinds)
    filters.insert(filters.end(), {held_for(kind, "> 9ms"), held_for(kind, "<= 9ms")});
  Forms forms(filters);
  for (const Kind& kind : timed_kinds) {
    const std::string script = formatted("look=0 {} look=1 delay=10000 look=2 {} look=3 {} look=4 {}",
                                         kind.take, kind.drop, kind.take, kind.drop);
    forms.expect({held_for(kind, "> 9ms")}, script, "FFTFF");
    forms.expect({held_for(kind, "<= 9ms")}, script, "FTFFT");
  }
  EXPECT_EQ(forms.counters().undecided, 0);
}

TEST(CountedHeldFor, FollowsEachHoldThroughWaitsDowngradesAndNesting) {
  const std::string mutex_a = "held_for(mutex_a) > 90ms", mutex_b = "held_for(mutex_b) > 90ms",
                    writes = "held_for(rwsem_a):W > 90ms", reads = "held_for(rwsem_a):R > 90ms";
  Forms forms({mutex_a, mutex_b, writes, reads});
  const auto after_a_wait = [] {
    Actor other;
    other.act("mutex_a.take");
    other.start("sleep=300 mutex_a.drop");
    act("mutex_a.try failed look=0 mutex_a.take look=1 sleep=100 look=2 mutex_a.drop");
    other.finish();
  };
  forms.expect({mutex_a}, after_a_wait, "FFT");

  const std::string out_of_order =
      "mutex_a.take sleep=100 mutex_b.take look=0 mutex_a.drop look=1 sleep=100 look=2 mutex_b.drop";
  forms.expect({mutex_a}, out_of_order, "TFF");
  forms.expect({mutex_b}, out_of_order, "FFT");

  const std::string downgrade =
      "rwsem_a.write sleep=100 look=0 rwsem_a.downgrade look=1 sleep=100 look=2 rwsem_a.end_read";
  forms.expect({writes}, downgrade, "TFF");
  forms.expect({reads}, downgrade, "FFT");
  forms.expect({reads}, "rwsem_a.read sleep=100 rwsem_a.read rwsem_a.end_read look=0 rwsem_a.end_read look=1",
               "TF");

  for (const auto& [filter, take, drop] : {std::tuple(reads, "rwsem_a.read", "rwsem_a.end_read"),
                                           std::tuple(writes, "rwsem_a.write", "rwsem_a.end_write")}) {
    forms.expect({filter}, handed_off(std::string(take), formatted("{} sleep=100", drop), drop), "FFFFF");
  }
}

TEST(HeldFor, IsUnknownForAHoldFromBeforeWeAttached) {
  const Filters filters{"held_for(mutex_a) >= 50ms", "held_for(rwsem_a):R >= 50ms",
                        "held_for(rwsem_b) >= 50ms"};
  const std::string take = "mutex_a.take rwsem_a.read rwsem_b.write",
                    drop = "mutex_a.drop rwsem_a.end_read rwsem_b.end_write";
  guest_kernel();  // Its first call loads the module anew, which would forget the holds.
  act(take);
  Forms forms(filters);
  forms.expect_of_all("sleep=50 look=0", "?");
  act(drop);
  forms.expect_of_all(formatted("look=0 {} sleep=50 look=1 {} look=2", take, drop), "FTF");
  forms.expect_of_all(while_other(take, "sleep=50 look=0", drop), "F");
}

}  // namespace
}  // namespace lockfilter::test
