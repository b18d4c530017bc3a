// The tree that the text of blame and of report share: who, then the operation, then the cause, then frames.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/vectors.hpp"
#include "profile/report/operations.hpp"

namespace lockfilter::report {

/// Some of what is to be shown. Its texts are printable.
struct Part {
  std::string who, operation, cause;
  std::vector<std::string_view> kernel, user;  ///< Leaf first.
  std::uint64_t weight = 0;
  /// What this one waited for, with the same weight. One with no cause is only a row.
  const Part* next = nullptr;
};
using Parts = std::vector<const Part*>;

template <class Value>
std::vector<const Value*> pointers_to(const std::vector<Value>& values) {
  return transformed(values, [](const Value& value) { return &value; });
}

/// Its children, if it has any, add up to it.
struct Branch {
  std::string text;
  std::uint64_t weight = 0;
  std::vector<Branch> children;
  std::string user_frames;  ///< For a line of their own.
};

struct StackLayout {
  /// A callee with this much gets a row of its own. The lighter ones together make one for their caller.
  double heavy = 0;
  std::size_t columns = 100;
};

std::vector<Branch> by_task(const Parts& parts, StackLayout layout);
/// Only the last level of that.
std::vector<Branch> by_cause(const Parts& parts, StackLayout layout);

struct Line {
  std::size_t depth = 0;
  std::uint64_t weight = 0;
  unsigned share = 0;  ///< Rounded so that the shares add up too.
  std::string text;
  std::string user_frames;  ///< Empty if they are those of the line above.
};

struct Selection {
  std::size_t rows = 0;  ///< Besides those that sum up the rest.
  std::uint64_t least = 0;
  unsigned whole = 100;  ///< What the shares of the first level add up to.
};

struct Lines {
  std::vector<Line> lines;
  bool is_complete = true;
};

/// The heaviest branches, each under its parent. Those that are left out are summed up in a line of their
/// own.
Lines lines_of(const std::vector<Branch>& branches, Selection selection);

/// Whole numbers in proportion to `weights`, which add up to `whole` unless all are 0.
std::vector<unsigned> apportion(const std::vector<std::uint64_t>& weights, unsigned whole);

}  // namespace lockfilter::report
