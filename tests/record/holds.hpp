// The holds and the samples of a recording, one by one.
#pragma once

#include "base/file.hpp"
#include "profile/perfdata/own_fields.hpp"
#include "profile/perfdata/reader.hpp"
#include "tests/record/recording.hpp"

namespace lockfilter::test {

struct Timeline {
  /// A hold, an interval off the CPU, or with no length a sample.
  struct Stretch {
    std::int32_t tid;
    std::uint64_t start, length, lock, ip;
    perfdata::HoldFields fields;

    std::uint64_t end() const { return start + length; }
  };

  explicit Timeline(const Recording& recording) {
    const Fd file = open_for_reading(recording.path);
    perfdata::Reader reader(file.get(), recording.path);
    reader.read([&](const perfdata::Record& record) {
      const auto* sample = std::get_if<perfdata::Sample>(&record);
      if (!sample) return;
      const bool is_hold = reader.events()[sample->event].name == perfdata::hold_event_name;
      const bool is_running = !is_hold && sample->hold.state == perfdata::State::running;
      const std::uint64_t length = is_running ? 0 : sample->period;
      Stretch stretch{sample->tid, sample->time - length, length, sample->hold.lock_address, sample->ip};
      if (is_hold) {
        stretch.fields = perfdata::Cursor(sample->raw).get<perfdata::HoldFields>();
        stretch.start = stretch.fields.start;
      }
      (is_hold ? holds : is_running ? samples : intervals).push_back(stretch);
    });
  }

  /// Null if it is in none.
  const Stretch* hold_around(const Stretch& part) const {
    const auto hold = std::ranges::find_if(holds, [&](const Stretch& each) {
      return each.tid == part.tid && each.start <= part.start && part.start <= each.end();
    });
    return hold == holds.end() ? nullptr : &*hold;
  }

  void expect_only_holds_over(std::uint64_t length) const {
    for (const Stretch& hold : holds) EXPECT_GE(hold.length, length);
    for (const auto* parts : {&samples, &intervals}) {
      for (const Stretch& part : *parts) EXPECT_TRUE(hold_around(part)) << "at " << part.start;
    }
  }

  std::vector<Stretch> holds, samples, intervals;
};

}  // namespace lockfilter::test
