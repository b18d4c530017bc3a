#include "stalls/sample/selection.hpp"

#include "base/errors.hpp"
#include "filter/attach/bpf_support.hpp"
#include "filter/compile/requirements.hpp"
#include "filter/compile/resolved_lock.hpp"
#include "grammar/parse.hpp"
#include "stalls/model/user_waits.hpp"

namespace lockfilter::stalls::sample {
namespace {

using kallsyms::Feature;

constexpr __u64 slow_period_ns = 20'000'000, slowest_period_ns = 100'000'000;
constexpr std::string_view around_lock = "lock_waiting(";

grammar::LockName parse_lock(const std::string& text) {
  const grammar::Node node = grammar::parse(formatted("{}{})", around_lock, text));
  const auto* test = std::get_if<grammar::LockTest>(&node.content);
  if (!test) throw usage_error("that is not one lock", "repeat --lock for each");
  return test->lock;
}

/// Hooks see a holder from the moment that it takes the lock, and so also one that never lets go.
void hook_holders(const ResolvedLock& lock, lf_class lock_class, Selection& selection) {
  const bool is_any_mmap_lock = lock.where.place == LF_IN_MM;
  const auto obstacle = is_any_mmap_lock ? std::nullopt : hook_obstacle(selection, lock_class);
  if (is_any_mmap_lock || (obstacle && lock.is_mmap_lock)) return selection.watch(LF_MMAP_READ, lock.where);
  if (!obstacle) return selection.watch(lock_class, lock.where);

  const bool spins = LF_IS(lock_class, LF_CPU_CLASSES);
  if (spins && !(lock_class == LF_SPIN && selection.settings.has_contended_release)) {
    throw unsupported_error("its holders need function hooks, but " + *obstacle,
                            "without --lock, blame still measures the waiting");
  }
  selection.warn(
      formatted("--lock {}: {}, so a holder that the lock does not record is named only once it lets go",
                lock.lock.name, *obstacle));
}

void defer_hooks(Selection& selection) {
  for (const lf_class lock_class : {LF_SPIN, LF_RWLOCK_READ, LF_RWLOCK_WRITE}) {
    if ((lock_class == LF_SPIN && selection.settings.has_contended_release) ||
        hook_obstacle(selection, lock_class))
      continue;
    selection.watch(lock_class, {.place = LF_ANYWHERE});
  }
  selection.deferred_classes = selection.watches.classes;
}

void select_lock(const std::string& text, Selection& selection) {
  if (std::ranges::count(user_lock_classes(), text) > 0) return selection.user_classes.push_back(text);
  const grammar::LockName name = parse_lock(text);
  const ResolvedLock lock = resolve_lock(name, selection);
  if (lock.inexactness) selection.warn(lock.inexactness->what());
  unsigned classes = lock.read_classes | lock.write_classes;
  if (name.form == grammar::LockForm::rcu) {
    locate_grace_periods(selection);
    classes = LF_BIT(LF_GRACE_PERIOD);
  } else {
    require_contention(lock);
  }
  if (lock.lock.kind == LockKind::futex) classes |= LF_FUTEX_CLASSES;
  if (lock.where.place == LF_IN_MM) require(selection, Feature::mm_owner);
  lf_blame_settings& settings = selection.settings;
  settings.selected[settings.selected_count++] = {lock.where, classes};
  settings.places |= LF_BIT(lock.where.place);
  if (name.form == grammar::LockForm::any || (classes & LF_UNREPORTED_CLASSES) != 0) return;

  // No hook can tell the readers of a percpu-rwsem on another CPU.
  const unsigned hooked = classes & ~LF_OWNED_CLASSES & ~LF_BIT(LF_PERCPU_READ);
  for (int lock_class = LF_MUTEX; lock_class < LF_CLASSES; ++lock_class) {
    if (LF_IS(lock_class, hooked)) hook_holders(lock, static_cast<lf_class>(lock_class), selection);
  }
}

}  // namespace

bool Selection::includes(const kernel::LockId& lock, const kernel::LockObject* object) const {
  if (settings.selected_count == 0 || (lock.kind != LockKind::futex && lock.kind != LockKind::runtime))
    return true;
  if (object && std::ranges::count(user_classes, object->lock_class) > 0) return true;
  return lock.kind == LockKind::futex &&
         std::ranges::any_of(std::span(settings.selected, other_locks), [&](const lf_selected& each) {
           return (each.classes & LF_FUTEX_CLASSES) != 0 &&
                  (user_classes.empty() || each.where.place != LF_IN_PROCESS ||
                   (object && each.where.address == object->lock_address));
         });
}

std::shared_ptr<const Selection> select_waits(const Options& options,
                                              std::shared_ptr<const Machine> machine) {
  if (options.locks.size() > LF_MAX_SELECTED)
    throw usage_error(formatted("more than {} locks", int{LF_MAX_SELECTED}), "name fewer");
  const auto selection = std::make_shared<Selection>();
  selection->machine = std::move(machine);
  require(*selection, Feature::contention_tracepoints);
  selection->watches.unreported_classes = LF_UNREPORTED_CLASSES | LF_BIT(LF_PERCPU_WRITE);
  selection->wants_any_futex = true;
  selection->settings = {
      .period = 1'000'000'000 / options.frequency,
      .slow_period = std::max(1'000'000'000ULL / options.frequency,
                              options.stays_loaded ? std::clamp<__u64>(options.over.count() / 4,
                                                                       slow_period_ns, slowest_period_ns)
                                                   : slow_period_ns),
      .over = static_cast<__u64>(options.over.count()),
      .cpu_count = possible_cpus(),
      .has_contended_release = has(selection->machine->kernel().types(), Feature::contended_release),
      .accounts_for_time =
          !options.stays_loaded && (!options.target.is_system_wide() || !options.target.cgroups.empty()),
      .follows_wakers = !options.stays_loaded,
      .wants_user_stacks = options.user_stacks,
      .times_spins = !selection->machine->kernel().is_realtime(),
      .stays_loaded = options.stays_loaded,
      .sums_short_waits = options.share > 0};
  if (options.locks.empty() && !options.stays_loaded && selection->settings.times_spins)
    defer_hooks(*selection);
  std::size_t start = 0;
  for (const std::string& lock : options.locks) {
    try {
      select_lock(lock, *selection);
    } catch (const Error& error) {
      const auto place = [&](std::size_t at) {
        return start + std::min(at - std::min(at, around_lock.size()), lock.size());
      };
      const Span span = error.span().value_or(Span{0, SIZE_MAX});
      throw Error(error.kind(), formatted("--lock {}: {}", lock, error.what()), error.hint(),
                  Span{place(span.begin), place(span.end)});
    }
    start += lock.size() + 1;
  }
  lf_blame_settings& settings = selection->settings;
  selection->other_locks = settings.selected_count;
  if (!selection->user_classes.empty()) {
    const bool has_futexes = std::ranges::any_of(
        selection->user_classes, [](const std::string& each) { return each.starts_with("glibc::"); });
    settings.selected[settings.selected_count++] = {resolve_lock(parse_lock("futex"), *selection).where,
                                                    has_futexes ? LF_FUTEX_CLASSES : 0U};
  }
  try {
    locate_preempt_count(*selection);
  } catch (const Error& error) {
    selection->warn(formatted("no holder is named by the waiter that it wakes: {}", error.what()));
  }
  for (std::string& warning : selection->machine->warnings()) selection->warn(std::move(warning));
  return selection;
}

}  // namespace lockfilter::stalls::sample
