#pragma once

#include <gmock/gmock.h>

#include "lockfilter/error.hpp"

namespace lockfilter::test {

/// What `attempt` throws, as "exit CODE: MESSAGE; HINT".
template <class Attempt>
std::string refusal_of(const Attempt& attempt) {
  try {
    attempt();
  } catch (const Error& error) {
    return "exit " + std::to_string(static_cast<int>(error.kind())) + ": " + error.what() + "; " +
           error.hint();
  }
  return "no refusal";
}

/// Matches text that has each of the pieces.
template <class... Pieces>
auto Says(const Pieces&... pieces) {
  return testing::AllOf(testing::HasSubstr(pieces)...);
}

}  // namespace lockfilter::test
