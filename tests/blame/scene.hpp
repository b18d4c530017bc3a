#pragma once

#include <gmock/gmock.h>

#include "tests/support/json.hpp"
#include "tests/support/process.hpp"
#include "tests/support/stalls.hpp"

namespace lockfilter::test {

/// A run of lockfilter blame. It checks that each lock's shares add up to its waiting, and the sleeps to
/// their time.
struct Blame {
  /// `meanwhile` runs once blame is watching, and ends it by returning.
  explicit Blame(const Words& arguments, const std::function<void(const Process&)>& meanwhile = {});

  /// The lock that was waited for most, and its first holder.
  const Json& lock() const { return json.at("locks").at(0); }
  const Json& holder() const { return lock().at("holders").at(0); }
  /// The part of that lock's waiting that is blamed on `comm`, in `function` and `state` if they are given.
  double share(std::string_view comm, std::string_view function = "", std::string_view state = "") const;
  /// The same for the holders that have these keys and values.
  double share_with(const Json& wanted) const;
  double unknown_share() const;

  Outcome outcome;
  Json json;
};
std::ostream& operator<<(std::ostream& stream, const Blame& blame);

/// For the output of blame or why. So every scene is also a test of the codec.
void expect_to_be_read_back(const std::string& json);

/// Throws if `findings` list no such lock.
Json lock_named(const Json& findings, std::string_view name);

/// Whether a function on a holder's stack has a name that starts with `prefix`.
bool passes_through(const Json& holder, std::string_view prefix);

void await_watching(const Process& blame);

/// Those of its links, from the victim on.
Words names_in(const Json& chain);

}  // namespace lockfilter::test
