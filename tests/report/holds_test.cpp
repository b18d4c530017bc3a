// The report of a made-up recording of holds, in which every figure is known.
#include "profile/report/holds.hpp"

#include <gmock/gmock.h>

#include "profile/perfdata/bytes.hpp"
#include "profile/report/formats.hpp"
#include "tests/report/story.hpp"
#include "tests/support/json.hpp"
#include "tests/support/process.hpp"
#include "tests/support/scratch.hpp"

namespace lockfilter::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

/// cgroup_mkdir takes cgroup_mutex 100 times, for 1 to 100 us. Then cgroup_procs_write takes it for 10 ms, of
/// which it sleeps 8 in rcu_sync_enter; within that it holds a lock with a hostile name for 1 ms, on the CPU.
std::string write_holds(const std::string& path) {
  using namespace perfdata;
  Writer writer(create_recording(path), {{{"cpu-clock", true}, {"offcpu-time", true}, hold_event()}, true});
  constexpr std::uint64_t text = 0xffffffff81000000, us = 1000, ms = 1000 * us;
  enum Function { mkdir, procs_write, sync_enter };
  writer.write(KernelSymbol{text + mkdir * 16, 16, "cgroup_mkdir"});
  writer.write(KernelSymbol{text + procs_write * 16, 16, "cgroup_procs_write"});
  writer.write(KernelSymbol{text + sync_enter * 16, 16, "rcu_sync_enter"});
  writer.write(Comm{10, 10, "mover"});
  const auto add = [&](std::size_t event, Hold hold, std::uint64_t end, std::uint64_t length,
                       Function function, HoldFields fields = {}) {
    const std::vector<std::uint64_t> callchain{PERF_CONTEXT_KERNEL, text + function * 16};
    fields.start = end - length;
    std::string raw;
    if (event == 2) append(raw, fields);
    writer.write(
        Sample{event, 10, 10, 0, end, length, callchain[1], 0, 0, true, callchain, raw, {}, {}, {}, hold});
  };
  add(0, {"cgroup_mutex"}, ms - 500, ms, mkdir);
  for (std::uint64_t i = 1; i <= 100; ++i) add(2, {"cgroup_mutex"}, i * ms, i * us, mkdir);
  add(1, {"cgroup_mutex", 0, State::sleeping}, 208 * ms, 8 * ms, sync_enter);
  add(0, {hostile}, 209 * ms - us, ms, procs_write);
  add(2, {hostile}, 209 * ms + us, ms, procs_write, {.is_nested = 1});
  add(0, {"cgroup_mutex"}, 210 * ms - us, ms, procs_write);
  add(2, {"cgroup_mutex"}, 210 * ms, 10 * ms, procs_write, {.waited = Waited::yes, .is_open = 1});
  writer.write(Note{note::duration, "5000000000"});
  writer.finish();
  return path;
}

TEST(HoldsReport, RanksSitesAndShowsWhatFilledTheLongest) {
  const Scratch scratch;
  const report::Profile profile = profile_of(write_holds(scratch.path("perf.data")));
  const std::string text = report::text(profile, {}, {});
  EXPECT_THAT(text, HasSubstr(R"(
hold: 16.1 ms in 102 holds
   total    count   waited   median      p99  longest  lock
 10.0 ms        1        1  10.0 ms  10.0 ms  10.0 ms  cgroup_mutex (1 still held)
    taken by cgroup_procs_write
 5.05 ms      100        0  50.0 us  99.0 us   100 us  cgroup_mutex
    taken by cgroup_mkdir
)"));
  EXPECT_THAT(text, HasSubstr("\n 50.0 us   100 us       50  ########################################\n"));
  EXPECT_THAT(text, ContainsRegex("10.0 ms  cgroup_mutex  mover.10.  .waited for.  .still held.\n"
                                  " +80%  rcu +rcu_sync_enter\n +20%  cpu +cgroup_procs_write\n"
                                  " 1.00 ms  a[^\n]*\n +100%  cpu +cgroup_procs_write\n"
                                  "  100 us[^\n]*\n +100%  .not sampled.\n"));
  EXPECT_THAT(text, testing::Not(HasSubstr("\033")));
  EXPECT_THAT(report::text(profile, {}, {.order = report::HoldOrder::count}),
              HasSubstr("lock\n 5.05 ms      100"));
}

TEST(HoldsReport, JsonHasEachSite) {
  const Scratch scratch;
  const std::string path = write_holds(scratch.path("perf.data"));
  const auto json =
      parse_json(run_lockfilter({"report", "-i", path, "--format", "json", "--sort", "count"}).out);
  EXPECT_FALSE(json["events"][0].contains("holds"));
  auto site = json["events"][1]["holds"][0];
  EXPECT_EQ(site["histogram"].back(), R"({"from_ns": 100000, "below_ns": 200000, "count": 1})"_json);
  site.erase("histogram");
  EXPECT_EQ(site,
            R"({"lock": "cgroup_mutex", "count": 100, "total_ns": 5050000, "p50_ns": 50000, "p99_ns": 99000,
                      "longest_ns": 100000, "waited": 0, "open": 0, "stack": ["cgroup_mkdir"]})"_json);
  EXPECT_EQ(json["events"][1]["longest"][0]["rows"][0]["cause"], "rcu");
  EXPECT_THAT(run_lockfilter({"report", "-i", path, "--sort", "mediann"}).err,
              HasSubstr("did you mean median"));
}

TEST(HoldsReport, AHistogramLosesNoLength) {
  const std::vector<std::uint64_t> lengths{0, 1, 4, 5, 999, 1000, UINT64_MAX};
  std::uint64_t count = 0, from = 0;
  for (const report::Bucket& bucket : report::histogram(lengths)) {
    EXPECT_EQ(bucket.from, std::exchange(from, bucket.until));
    count += bucket.count;
  }
  EXPECT_EQ(count, lengths.size());
}

}  // namespace
}  // namespace lockfilter::test
