// What changes or depends on the whole machine's settings, and so is tested in guests only.
#include <fcntl.h>
#include <gmock/gmock.h>

#include "base/file.hpp"
#include "base/text.hpp"
#include "tests/held/truth.hpp"
#include "tests/support/errors.hpp"
#include "tests/support/perf.hpp"
#include "tests/support/sampler.hpp"
#include "tests/support/scratch.hpp"

namespace lockfilter::test {
namespace {

TEST(Tracepoints, AreRefusedUnlessSharedAndThenSurviveAChildsExit) {
  const Scratch scratch;
  const Words perf =
      perf_record(scratch.path("data"), {"-e", "sched:sched_process_exec", "--", "sh", "-c",
                                         "/bin/true; env >/dev/null; /bin/true; env >/dev/null; exit"});
  const Outcome refused = run(through_lockfilter("comm == true", perf));
  EXPECT_EQ(refused.status, 125);
  EXPECT_THAT(refused.err, Says("every recording", "lockfilter record", "--shared-tracepoints"));

  const Outcome shared = run(through_lockfilter("comm == true", perf, {"--shared-tracepoints"}));
  EXPECT_EQ(shared.status, 0) << shared;
  EXPECT_THAT(perf_script(scratch.path("data"), "comm"), testing::ElementsAre("true", "true"));
}

TEST(Tracepoints, AProbeOfOnesOwnNeedsNoSharing) {
  const std::string type = read_file("/sys/bus/event_source/devices/kprobe/type");
  perf_event_attr attr{.type = static_cast<__u32>(parse_unsigned(trim(type)).value()), .sample_period = 1};
  attr.kprobe_func = reinterpret_cast<std::uintptr_t>("truth_state_1");
  Filter filter(compile("lock_held(mutex_a) && !lock_held(rcu):R && context == task", guest_kernel()));
  Sampler probe(attr);
  const Attachment attachment = filter.attach(probe.fd());
  EXPECT_EQ(probe.during([] { act("look=1 mutex_a.take look=1 rcu.read look=1 rcu.end_read mutex_a.drop"); })
                .size(),
            1);
  EXPECT_EQ(filter.counters().seen, 3);
}

TEST(HiddenAddresses, StopNamesButNotWhatHangsOffTheTask) {
  write_setting("/proc/sys/kernel/kptr_restrict", "2");
  const Kernel kernel = Kernel::running();
  EXPECT_THAT(refusal_of([&] { compile("lock_held(cgroup_mutex)", kernel); }),
              Says("exit 3", "CAP_SYSLOG", "kptr_restrict"));
  EXPECT_THAT(refusal_of([&] { kernel.locks(); }), Says("exit 3"));
  EXPECT_NO_THROW(Filter(compile("lock_held(mmap_lock) || lock_held(rcu)", kernel)));
  write_setting("/proc/sys/kernel/kptr_restrict", "0");
}

}  // namespace
}  // namespace lockfilter::test
