#include "filter/compile/analysis.hpp"

#include <algorithm>

namespace lockfilter {
namespace {

/// Searches the paths through the table for one whose answers do not contradict each other.
class PathSearch {
 public:
  PathSearch(const Plan& plan, unsigned outcome, Observer observer)
      : plan_(plan), outcome_(outcome), observer_(observer) {}

  bool from(unsigned index) {
    if (index >= LF_FINISHED) return index == outcome_;
    // There can be exponentially many paths. Giving up costs only a warning.
    if (++visits_ > 20'000) return true;
    return through({index, true}) || through({index, false});
  }

 private:
  struct Answer {
    unsigned index;
    bool value;
  };

  bool through(Answer answer) {
    const auto forced = plan_.predicates[answer.index].value_to_a_clock;
    if (observer_ == Observer::clock && forced && *forced != answer.value) return false;
    if (std::ranges::any_of(path_, [&](Answer earlier) { return contradict(earlier, answer); })) return false;
    path_.push_back(answer);
    const bool found =
        from(plan_.program.steps[answer.index].next[LF_STRICT][answer.value ? LF_TRUE : LF_FALSE]);
    path_.pop_back();
    return found;
  }

  bool contradict(Answer first, Answer second) const {
    const lf_step& a = plan_.program.steps[first.index];
    const lf_step& b = plan_.program.steps[second.index];
    if (a.op != LF_COMPARE || b.op != LF_COMPARE) {
      return first.value != second.value &&
             plan_.predicates[first.index].text == plan_.predicates[second.index].text;
    }
    if (a.word != b.word || a.mask != b.mask) return false;
    // Two ranges on a circle overlap if either starts inside the other.
    const auto range = [](const lf_step& step, bool inside) {
      return inside ? std::pair(step.low, step.span) : std::pair(step.low + step.span + 1, ~step.span - 1);
    };
    const auto [a_low, a_span] = range(a, first.value);
    const auto [b_low, b_span] = range(b, second.value);
    return b_low - a_low > a_span && a_low - b_low > b_span;
  }

  const Plan& plan_;
  unsigned outcome_;
  Observer observer_;
  std::vector<Answer> path_;
  std::size_t visits_ = 0;
};

}  // namespace

bool can_reach(const Plan& plan, unsigned outcome, Observer observer) {
  return PathSearch(plan, outcome, observer).from(0);
}

}  // namespace lockfilter
