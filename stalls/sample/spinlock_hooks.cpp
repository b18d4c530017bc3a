#include "stalls/sample/spinlock_hooks.hpp"

namespace lockfilter::stalls::sample {

std::optional<std::string> SpinlockHooks::tend(std::uint64_t now) {
  constexpr std::uint64_t between_counts_ns = 200'000'000;
  if (counted_at_ == 0) counted_at_ = now;
  const std::uint64_t elapsed_ns =
      now - counted_at_ >= between_counts_ns ? now - std::exchange(counted_at_, now) : 0;
  for (Family& family : families_) {
    if (family.has_failed || (probes_->selection->deferred_classes & family.classes) == 0) continue;
    try {
      tend(family, elapsed_ns, now);
    } catch (const Error& error) {
      family.has_failed = true;
      return formatted("the holders of locks that spin are only guessed: {}", error.what());
    }
  }
  return std::nullopt;
}

void SpinlockHooks::tend(Family& family, std::uint64_t elapsed_ns, std::uint64_t now) {
  constexpr std::uint64_t outlive_need_by_ns = 5'000'000'000;
  if (family.attaching.valid()) {
    if (!is_ready(family.attaching)) return;
    family.attaching.get();
    probes_->set_named(family.classes, true);
    family.needed_at = now;
  }
  if (elapsed_ns == 0) return;

  // Some spinning is usual, and the more so the more CPUs there are.
  const std::uint64_t usual_ns = elapsed_ns / 20 * std::max(probes_->selection->settings.cpu_count / 4, 1U);
  const std::uint64_t waiting_ns = probes_->control().*family.waiting_ns;
  if (waiting_ns - std::exchange(family.counted_ns, waiting_ns) > usual_ns) family.needed_at = now;
  if (!family.hooks && family.needed_at == now) {
    family.hooks = std::make_shared<Hooks>(probes_->tracker(), family.classes);
    family.attaching = helper_.start([hooks = family.hooks, probes = probes_] { hooks->load_and_attach(); });
  } else if (family.hooks && now > family.needed_at + outlive_need_by_ns) {
    probes_->set_named(family.classes, false);
    helper_.start([hooks = std::move(family.hooks)]() mutable { hooks.reset(); });
  }
}

}  // namespace lockfilter::stalls::sample
