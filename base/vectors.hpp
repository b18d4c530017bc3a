// Vectors that are made from other ranges. clang 14 cannot compile the views of libstdc++.
#pragma once

#include <functional>
#include <vector>

namespace lockfilter {

/// What a function, or a member, gives for each of `values`.
template <class Result = void, class Range, class Projection>
auto transformed(const Range& values, const Projection& projection) {
  using Given = std::remove_cvref_t<std::invoke_result_t<const Projection&, decltype(*std::begin(values))>>;
  std::vector<std::conditional_t<std::is_void_v<Result>, Given, Result>> results;
  results.reserve(std::size(values));
  for (const auto& value : values) results.emplace_back(std::invoke(projection, value));
  return results;
}

}  // namespace lockfilter
