#include "waits/long_waits.hpp"

#include <algorithm>

namespace lockfilter::waits {
namespace {

constexpr std::size_t longest_timeline = 200'000;

}  // namespace

void Timeline::add(const Charge& charge) {
  entries_.push_back(
      {charge, std::max(charge.weight.end, entries_.empty() ? 0 : entries_.back().latest_end)});
  if (entries_.size() <= longest_timeline) return;
  forgotten_until_ = entries_.front().latest_end;
  entries_.pop_front();
}

Account Timeline::explain(LockId lock, const lf_wait_total& wait, const std::vector<Charge>& pending) const {
  Account account;
  account.add(wait);
  const std::uint64_t end = wait.end;
  const std::uint64_t begin = std::clamp<std::uint64_t>(forgotten_until_, end - wait.total, end);
  account.unsampled_ns += wait.total - (end - begin);

  const auto weigh = [&](const Charge& charge) {
    const Weight& weight = charge.weight;
    if (charge.lock != lock || weight.end <= begin || weight.begin >= end) return;
    // A single sample is of an instant, though it stands for more.
    if (weight.samples == 1 && weight.end > end) return;
    const double overlap = std::min(weight.end, end) - std::max(weight.begin, begin);
    const double part = overlap / std::max<std::uint64_t>(weight.end - weight.begin, 1);
    account.add(charge.culprit, {weight.span * part, charge.evidence});
    account.samples += std::max<std::uint64_t>(weight.samples * part, 1);
  };
  for (auto past = entries_.rbegin(); past != entries_.rend() && past->latest_end > begin; ++past)
    weigh(past->charge);
  std::ranges::for_each(pending, weigh);
  return account;
}

}  // namespace lockfilter::waits
