#include "tests/report/story.hpp"

#include "base/file.hpp"

namespace lockfilter::test {

perfdata::Writer time_writer(const std::string& path) {
  return {perfdata::create_recording(path), {{{"cpu-clock", true}, {"offcpu-time", true}}, true}};
}

report::Profile profile_of(const std::string& path) {
  return report::read_profile(open_for_reading(path).get(), path);
}

std::string write_story(const std::string& path, bool finished) {
  using namespace perfdata;
  Writer writer = time_writer(path);
  writer.write(Note{note::filter, "lock_held(mutex)"});
  const std::vector<std::string> functions{"__schedule", "rcu_sync_enter", "cgroup_procs_write",
                                           "cgroup_mkdir", hostile};
  constexpr std::uint64_t text = 0xffffffff81000000, function_size = 0x100;
  for (std::size_t i = 0; i < functions.size(); ++i) {
    writer.write(KernelSymbol{text + i * function_size, function_size, functions[i]});
  }
  for (const Comm& comm : {Comm{10, 10, "mover"}, Comm{20, 20, "mkcg"}, Comm{30, 30, hostile}})
    writer.write(comm);
  writer.write(Cgroup{10, "/movers"});
  writer.write(Cgroup{30, hostile});

  std::uint64_t time = 1'000'000'000;
  const auto add = [&](std::int32_t pid, Hold hold, std::uint64_t milliseconds,
                       const std::vector<int>& stack) {
    std::vector<std::uint64_t> callchain{PERF_CONTEXT_KERNEL};
    for (const int function : stack) callchain.push_back(text + function * function_size + 8);
    const std::uint64_t period = milliseconds * 1'000'000;
    writer.write(Sample{.event = hold.state == State::running ? 0U : 1U,
                        .pid = pid,
                        .tid = pid,
                        .time = time += period,
                        .period = period,
                        .ip = callchain[1],
                        .cgroup = static_cast<std::uint64_t>(pid),
                        .in_kernel = true,
                        .callchain = callchain,
                        .hold = hold});
  };
  add(20, {"cgroup_mutex"}, 1, {3});
  add(10, {"cgroup_mutex", 0, State::sleeping}, 6, {0, 1, 2});
  add(10, {"cgroup_mutex"}, 1, {2});
  add(20, {"cgroup_mutex"}, 1, {3});
  add(30, {"rtnl_mutex", 0, State::throttled}, 1, {0, 4});

  writer.flush();
  if (finished) {
    writer.write(Note{note::duration, "5000000000"});
    writer.finish();
  }
  return path;
}

}  // namespace lockfilter::test
