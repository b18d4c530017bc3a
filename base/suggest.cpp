#include "base/suggest.hpp"

#include <algorithm>
#include <cctype>
#include <numeric>

#include "base/text.hpp"

namespace lockfilter {
namespace {

/// Edits from `a` to `b`, where swapping neighbours is one edit and case is none.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  const auto same = [](unsigned char x, unsigned char y) { return std::tolower(x) == std::tolower(y); };
  std::vector<std::size_t> older(b.size() + 1), previous(b.size() + 1), row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (std::size_t i = 1; i <= a.size(); ++i) {
    older.swap(previous);
    previous.swap(row);
    row[0] = i;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({previous[j] + 1, row[j - 1] + 1, previous[j - 1] + !same(a[i - 1], b[j - 1])});
      if (i > 1 && j > 1 && same(a[i - 1], b[j - 2]) && same(a[i - 2], b[j - 1])) {
        row[j] = std::min(row[j], older[j - 2] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

std::string did_you_mean(std::string_view typed, const std::vector<std::string_view>& candidates,
                         std::string otherwise) {
  std::size_t too_far = std::clamp<std::size_t>(typed.size() / 4, 1, 3) + 1;
  std::string_view best;
  for (const std::string_view candidate : candidates) {
    const auto [shorter, longer] = std::minmax({typed.size(), candidate.size()});
    if (longer - shorter >= too_far) continue;
    if (const std::size_t distance = edit_distance(typed, candidate); distance < too_far) {
      too_far = distance;
      best = candidate;
    }
  }
  return best.empty() ? std::move(otherwise) : formatted("did you mean {}?", best);
}

}  // namespace lockfilter
