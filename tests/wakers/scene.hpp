// In these scenes a task named "client" waits, and one named "culprit" is to blame.
#pragma once

#include "stalls/output/json.hpp"
#include "stalls/output/text.hpp"
#include "tests/watch/scene.hpp"

namespace lockfilter::test {

inline const std::string waiters_path = LOCKFILTER_BINARY_DIR "/tests/wakers/waiters";

using IsTask = std::function<bool(const Json& link)>;

inline IsTask is_named(const std::string& comm) {
  return [comm](const Json& link) { return link.at("comm") == comm; };
}

/// Expects the first chain to end in the culprit, who must have four fifths of all the waiting of its
/// victim's kind. Returns that chain. The share is printed, for the manual's table.
inline Json expect_culprit(const Blame& blame, const IsTask& is_victim = is_named("client"),
                           const IsTask& is_culprit = is_named("culprit")) {
  double waiting = 0, explained = 0;
  for (const Json& sleep : blame.json.at("sleeps"))
    waiting += sleep.at("idle") == false && is_victim(sleep) ? sleep.at("ns").get<double>() : 0;
  for (const Json& lock : blame.json.at("locks")) {
    for (const Json& victim : lock.at("victims"))
      waiting += is_victim(victim) ? victim.at("wait_ns").get<double>() : 0;
  }
  Json first;
  for (const Json& chain : blame.json.at("chains")) {
    if (!is_victim(chain.at("links").front())) continue;
    if (first.is_null()) first = chain;
    if (is_culprit(chain.at("links").back())) explained += chain.at("wait_ns").get<double>();
  }
  if (first.is_null()) throw std::runtime_error("no chain starts at the victim: " + blame.json.dump());
  std::cout << formatted("the culprit has {:.0f}% of the wait\n", 100 * explained / waiting);
  EXPECT_TRUE(is_culprit(first.at("links").back())) << first;
  EXPECT_GT(explained, 0.8 * waiting) << stalls::text_of(stalls::from_json(blame.json.dump()), {});
  return first;
}

/// The chain of why's that has a victim of that name.
inline Json chain_of(const Why& why, const std::string& victim = "client") {
  for (const Json& chain : why.chains) {
    if (std::ranges::any_of(chain.at("waiters"), is_named(victim))) return chain;
  }
  throw std::runtime_error(formatted("{} does not wait in {}", victim, why.chains.dump()));
}

/// Returns once a thread of that name has stayed in one sleep for longer than why asks.
inline void await_long_sleep(pid_t process, const std::string& name = "client") {
  std::map<pid_t, std::uint64_t> switches;
  const auto has_slept = [&] {
    ::usleep(150'000);
    return std::ranges::any_of(numbered_entries(formatted("/proc/{}/task", process)), [&](pid_t tid) {
      const std::string folder = formatted("/proc/{}", tid);
      return status_value(folder, "Name") == name &&
             status_value(folder, "State").value_or("").starts_with('S') &&
             std::exchange(switches[tid], switches_of(tid) + 1) == switches_of(tid) + 1;
    });
  };
  if (!eventually(has_slept)) throw std::runtime_error(name + " does not wait");
}

/// Neither blame nor watch may find anything in that process and its children. CALM_SECONDS makes it longer.
inline void expect_calm(pid_t process) {
  const char* seconds = std::getenv("CALM_SECONDS");
  const Scratch scratch;
  Watch watch(scratch.path("dir"), {"-p", std::to_string(process)});
  const std::string text = text_from({"blame", "--tree", "-p", std::to_string(process), "--duration",
                                      formatted("{}s", seconds ? seconds : "1.5")});
  EXPECT_THAT(text,
              testing::AllOf(testing::HasSubstr("\nidle  "), testing::Not(testing::HasSubstr("cause:"))));
  watch.stop();
  EXPECT_EQ(summaries_in(scratch.path("dir")), "");
}

}  // namespace lockfilter::test
