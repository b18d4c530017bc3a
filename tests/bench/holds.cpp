// Instructions that timing holds adds to a lock and unlock pair, beside klockstat. See holds.sh.
#include <fmt/format.h>

#include <array>
#include <csignal>

#include "lockfilter/lockfilter.hpp"
#include "tests/bench/instructions.hpp"
#include "tests/support/process.hpp"

namespace lockfilter {
namespace {

struct Family {
  std::string lock, mode, pair, other_pair;
};

using Costs = std::array<double, 2>;

Costs costs_in(const Family& family) {
  return {instructions_for(family.pair), instructions_for(family.other_pair)};
}

/// While `command` runs, once it has written `ready`.
Costs costs_under(const Family& family, const test::Words& command, const std::string& ready) {
  test::Process tool(command);
  const auto has_started = [&] { return (tool.out() + tool.err()).find(ready) != std::string::npos; };
  if (!test::eventually([&] { return has_started() || tool.has_ended(); }) || !has_started())
    throw Error(ErrorKind::failure, formatted("{} did not start: {}", join(command, " "), tool.err()));
  const Costs costs = costs_in(family);
  tool.signal(SIGINT);
  tool.wait();
  return costs;
}

/// Hooks come off in the background.
void await_no_hooks(const Family& family, const Costs& bare) {
  if (!test::eventually([&] { return costs_in(family)[1] < bare[1] + 20; }))
    throw Error(ErrorKind::failure, "the hooks stay attached");
}

void measure(const Family& family, const Kernel& kernel) {
  const Costs bare = costs_in(family);
  const test::Words klockstat{"stdbuf", "-oL", "klockstat"};
  const Costs peer = costs_under(family, klockstat, "Tracing");
  const auto print = [&](const std::string& name, const Costs& costs) {
    fmt::print("{:<52} {:>6.0f} {:>6.2f} {:>9.0f} {:>6.2f}\n", name, costs[0] - bare[0],
               (costs[0] - bare[0]) / (peer[0] - bare[0]), costs[1] - bare[1],
               (costs[1] - bare[1]) / (peer[1] - bare[1]));
    std::fflush(stdout);
    await_no_hooks(family, bare);
  };
  print("klockstat", peer);
  test::Words named = klockstat;
  named.insert(named.end(), {"-L", family.lock});
  print("klockstat -L " + family.lock, costs_under(family, named, "Tracing"));

  const std::string lock = formatted("({}){}", family.lock, family.mode),
                    held_for = formatted("held_for{} > 20ms", lock);
  const Costs filtered = (Filter(compile(held_for, kernel)), costs_in(family));
  print(held_for, filtered);
  for (const test::Words& options : {test::Words{"--over", "20ms"}, {"--over", "20ms", "-g"}, {"--holds"}}) {
    test::Words record{
        test::lockfilter_path, "record", "lock_held" + lock, "-a", "-F", "10", "-N", "-o", "/dev/null"};
    record.insert(record.end(), options.begin(), options.end());
    print(formatted("record lock_held{} {}", lock, join(options, " ")),
          costs_under(family, record, "recording"));
  }
}

}  // namespace
}  // namespace lockfilter

int main() try {
  fmt::print("{:<52} {:>13} {:>16}\n", "", "the timed lock", "another lock");
  const auto kernel = lockfilter::Kernel::running();
  lockfilter::measure({"mutex_a", "", "mutex_a.take mutex_a.drop", "mutex_b.take mutex_b.drop"}, kernel);
  lockfilter::measure({"rwsem_a", ":R", "rwsem_a.read rwsem_a.end_read", "rwsem_b.read rwsem_b.end_read"},
                      kernel);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
