#pragma once

#include <gmock/gmock.h>

#include "base/text.hpp"
#include "tests/held/judge.hpp"
#include "tests/held/truth.hpp"

namespace lockfilter::test {

using Filters = std::vector<std::string>;

/// Expects one result of each of `filters`, which a judge of their own evaluates.
class Forms {
 public:
  explicit Forms(const Filters& filters) : filters_(filters), judge_(filters) {}

  template <class Scenario>
  void expect(const Filters& filters, const Scenario& scenario, const std::string& expected,
              const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    const testing::ScopedTrace trace(file, line, "");
    for (const std::string& filter : filters)
      EXPECT_EQ(judge_.verdicts(filter, scenario), expected) << filter;
  }
  template <class Scenario>
  void expect_of_all(const Scenario& scenario, const std::string& expected,
                     const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
    expect(filters_, scenario, expected, file, line);
  }
  Counters counters() const { return judge_.filter().counters(); }

 private:
  Filters filters_;
  Judge judge_;
};

inline std::string around(const std::string& take, const std::string& drop) {
  return formatted("look=0 {} look=1 {} look=2", take, drop);
}

/// Runs `script` while another task holds a lock.
inline std::function<void()> while_other(const std::string& take, const std::string& script,
                                         const std::string& drop) {
  return [=] {
    Actor other;
    other.act(take);
    act(script);
    other.act(drop);
  };
}

/// This task takes a lock, another drops it and then takes it for itself.
inline std::function<void()> handed_off(const std::string& take, const std::string& release,
                                        const std::string& drop) {
  return [=] {
    Actor other;
    act(take + " look=0");
    other.act(release);
    act("look=1");
    other.act(take);
    act("look=2");
    other.act(drop);
    act(formatted("{} look=3 {} look=4", take, drop));
  };
}

}  // namespace lockfilter::test
