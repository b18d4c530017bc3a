#pragma once

#include <sys/prctl.h>
#include <list>

#include "base/text.hpp"
#include "examples/pin_to_cpu.hpp"
#include "tests/blame/scene.hpp"

namespace lockfilter::test {

/// It is printed too, for whoever reads the log.
inline std::string text_from(const Words& arguments) {
  const Outcome outcome = run_lockfilter(arguments);
  EXPECT_EQ(outcome.status, 0) << outcome;
  std::cout << outcome.err << outcome.out;
  return outcome.out;
}

/// A run of lockfilter why.
struct Why {
  explicit Why(const Words& arguments = {}) {
    Words command{lockfilter_path, "why", "--format", "json"};
    command.insert(command.end(), arguments.begin(), arguments.end());
    const std::string json = must_run(command);
    expect_to_be_read_back(json);
    chains = parse_json(json).at("chains");
  }

  /// The chain that has this thread among its victims.
  const Json& of(pid_t tid) const {
    for (const Json& chain : chains) {
      for (const Json& waiter : chain.at("waiters")) {
        if (waiter.at("tid") == tid) return chain;
      }
    }
    throw std::runtime_error(formatted("{} is not stuck in {}", tid, chains.dump()));
  }

  Json chains;
};

/// The victim's chain in why, and the first in blame.
inline std::vector<Json> chains_of(const Process& victim, const Why& why = Why()) {
  return {why.of(victim.pid()),
          Blame({"-p", std::to_string(victim.pid()), "--duration", "500ms"}).json.at("chains").at(0)};
}

inline std::vector<pid_t> tids_in(const Json& chain) {
  std::vector<pid_t> tids;
  for (const Json& link : chain.at("links")) tids.push_back(link.at("tid"));
  return tids;
}

inline const Json& waits_for(const Json& chain, std::size_t link = 0) {
  return chain.at("links").at(link).at("waits_for");
}

/// A process that makes one call, and is asleep in it once this has been constructed.
class Caller : public Process {
 public:
  Caller(const char* name, const std::function<int()>& call)
      : Process([&] {
          ::prctl(PR_SET_NAME, name);
          return call();
        }) {
    std::uint64_t switches = 0;
    const auto has_settled = [&] {
      ::usleep(50'000);
      const std::string folder = formatted("/proc/{}", pid());
      return std::exchange(switches, switches_of(pid())) == switches &&
             status_value(folder, "Name") == name &&
             !status_value(folder, "State").value_or("R").starts_with('R');
    };
    if (!eventually(has_settled) || has_ended())
      throw std::runtime_error(formatted("{} does not wait", name));
  }
};

/// Queued behind a reader that spins, RCU's own thread could not even begin a grace period.
inline void pin_grace_period_thread(int cpu) {
  pin_to_cpu(cpu, std::stoi(must_run({"pgrep", "-x", "rcu_(preempt|sched)"})));
}

/// Acts as the test ends, however it does.
struct AtEnd {
  std::function<void()> action;
  ~AtEnd() { action(); }
};

/// They may be beyond killing, so `end_stall` runs before they are reaped.
class Callers {
 public:
  explicit Callers(std::function<void()> end_stall) : end_{std::move(end_stall)} {}
  const Caller& add(const char* name, const std::function<int()>& call) {
    return callers_.emplace_back(name, call);
  }

 private:
  std::list<Caller> callers_;
  AtEnd end_;
};

}  // namespace lockfilter::test
