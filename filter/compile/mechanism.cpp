#include "filter/compile/mechanism.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "filter/compile/requirements.hpp"
#include "filter/compile/resolved_lock.hpp"
#include "kallsyms/catalog.hpp"

namespace lockfilter {
namespace {

using grammar::LockForm;
using grammar::Mode;
using grammar::Relation;
using kallsyms::Feature;

/// The index of `value`, which is added if it is new.
template <class Values>
std::size_t index_in(Values& values, const typename Values::value_type& value) {
  if (std::ranges::count(values, value) == 0) values.push_back(value);
  return std::ranges::find(values, value) - values.begin();
}

class LockPlanner {
 public:
  LockPlanner(const grammar::LockTest& test, bool negated, Plan& plan)
      : test_(test),
        plan_(plan),
        resolved_(resolve_lock(test.lock, plan)),
        lock_(plan.program.locks[plan.predicates.size() - 1]),
        predicate_(plan.predicates.back()) {
    lock_.is_recorded = plan.needs.holds && !negated && test.relation != Relation::waiting;
    lock_.is_timed = test.length || (lock_.is_recorded && plan.needs.lengths);
  }

  void run() {
    if (resolved_.inexactness) throw Error(*resolved_.inexactness);
    lock_.where = resolved_.where;
    lock_.relation = static_cast<lf_relation>(test_.relation);
    const unsigned classes = selected_classes();
    if (needs_clock()) check_can_be_timed(classes);
    if ((classes & LF_UNREPORTED_CLASSES) != 0) {
      plan_unreported(classes);
    } else if (test_.relation == Relation::waiting) {
      use_waits(classes);
    } else {
      if (resolved_.lock.kind == LockKind::rcu && test_.mode != Mode::write) use_nesting();
      for (int lock_class = LF_MUTEX; lock_class < LF_CLASSES; ++lock_class) {
        if (LF_IS(lock_class, classes)) choose_mechanism(static_cast<lf_class>(lock_class));
      }
      note_interrupts(classes);
      if (test_.relation == Relation::blocking && plan_.needs.off_cpu) time_first_waiters(classes);
    }
    if (realtime() && test_.lock.form == LockForm::kind) check_waits_tell_the_kind(classes);
    if (test_.relation != Relation::held) look_for_spinners(classes);
    if (lock_.where.place == LF_IN_MM && lock_.relation != LF_WAITING && lock_.contended == 0)
      lock_.where.place = LF_ANYWHERE;
    if (lock_.where.place == LF_IN_MM) require(plan_, Feature::mm_owner);

    plan_.program.places |= LF_BIT(lock_.where.place);
    plan_.program.relations |= LF_BIT(lock_.relation);
    plan_.program.classes |= lock_.tracked;
    predicate_.lock = std::ranges::find(plan_.locks, name(), &Lock::name) - plan_.locks.begin();
    if (predicate_.lock == plan_.locks.size()) plan_.locks.push_back(resolved_.lock);
  }

 private:
  const std::string& name() const { return resolved_.lock.name; }
  bool realtime() const { return plan_.machine->kernel().is_realtime(); }
  bool needs_clock() const { return lock_.is_timed || lock_.is_recorded; }

  void describe(const std::string& mechanism, const std::string& cost = {}) {
    add_once(predicate_.mechanisms, mechanism);
    if (!cost.empty()) add_once(predicate_.costs, cost);
  }

  unsigned selected_classes() const {
    const bool is_rcu = resolved_.lock.kind == LockKind::rcu;
    const unsigned writes = test_.lock.form == LockForm::rcu_trace ? 0 : resolved_.write_classes;
    if (test_.mode == Mode::read && resolved_.read_classes == 0 && !is_rcu) {
      throw usage_error(
          formatted("{} is a {}, which has no read mode", name(), to_string(*resolved_.lock.kind)),
          "leave out the mode");
    }
    if (test_.mode == Mode::write && writes == 0) {
      throw usage_error(name() + " has no write mode", "leave out the mode");
    }
    if (test_.relation != Relation::held) require_contention(resolved_);
    unsigned classes =
        (test_.mode == Mode::write ? 0 : resolved_.read_classes) | (test_.mode == Mode::read ? 0 : writes);
    if (test_.relation == Relation::blocking && test_.lock.form == LockForm::any) {
      classes &= LF_OWNED_CLASSES;
      if (classes == 0) throw usage_error("no lock records its readers", "use lock_blocking(rwsem):R");
    }
    // The hooks cannot see the readers of a percpu-rwsem, and no slab object of note holds one.
    if (test_.relation != Relation::waiting && !resolved_.lock.kind) classes &= ~LF_BIT(LF_PERCPU_READ);
    return classes;
  }

  void check_can_be_timed(unsigned classes) const {
    const auto refuse = [this](std::string_view holds, std::string instead) {
      throw unsupported_error(
          formatted("nothing tells when {} takes {}, so its holds cannot be timed", holds, name()),
          std::move(instead));
    };
    const std::string untimed = formatted("lock_held({}) works without lengths", name());
    const std::string writers = formatted("add :W to time the writers; {}", untimed);
    if ((classes & LF_UNREPORTED_CLASSES) != 0) refuse("a task", "blame shows for how long its waiters wait");
    if (test_.lock.form == LockForm::rcu_trace) refuse("a reader", untimed);
    if (resolved_.lock.kind == LockKind::rcu && test_.mode != Mode::write) refuse("a reader", writers);
    if (LF_IS(LF_PERCPU_READ, classes)) refuse("a reader", writers);
  }

  void choose_mechanism(lf_class lock_class) {
    const bool owned = LF_IS(lock_class, LF_OWNED_CLASSES);
    const lf_class mmap_class = owned ? LF_MMAP_WRITE : LF_MMAP_READ;
    if (owned && resolved_.is_one_lock()) {
      lock_.owner = lock_class;
      describe("owner");
      if (!needs_clock()) return;
    }
    if (owned && test_.relation == Relation::blocking && !needs_clock()) {
      use_contended_set(lock_class);
    } else if (lock_class == LF_PERCPU_READ) {
      use_percpu_counters();
    } else if (lock_.where.place == LF_IN_MM ||
               (resolved_.is_mmap_lock && hook_obstacle(plan_, lock_class))) {
      use_mmap_tracepoints(mmap_class);
    } else {
      if (lock_class == LF_SRCU_READ) check_srcu_readers();
      require_hooks(lock_class);
      track(lock_class);
      describe("hooks", cost_of_hooks(lock_class));
    }
    if (needs_clock())
      describe("clock",
               lock_.where.place == LF_AT_ADDRESS ? "more for each hold of it" : "more for each hold");
  }

  void check_srcu_readers() {
    const kallsyms::Types* types = plan_.machine->kernel().try_types();
    if (!types || !has(*types, Feature::fast_srcu)) return;
    const auto is_fast =
        lock_.where.place == LF_AT_ADDRESS ? plan_.machine->is_fast_srcu(lock_.where.address) : std::nullopt;
    if (!is_fast) {
      plan_.warn(predicate_.text + " misses any readers that use SRCU-fast, since the kernel inlines those");
    } else if (*is_fast) {
      throw unsupported_error(
          name() + " is an SRCU-fast lock, whose readers the kernel inlines",
          formatted("lock_held({}):W finds the tasks that wait for its grace periods", name()));
    }
  }

  std::string cost_of_hooks(lf_class lock_class) const {
    const LockKind kind = kallsyms::kind_of(lock_class, realtime());
    const auto [read, write] = kallsyms::classes_of(kind, realtime());
    if (LF_IS(lock_class, LF_CALL_CLASSES)) return formatted("each {} grace period", to_string(kind));
    return formatted("each {}{}", to_string(kind),
                     read == LF_NO_CLASS  ? ""
                     : lock_class == read ? " reader"
                                          : " writer");
  }

  void require_hooks(lf_class lock_class) const {
    const auto obstacle = hook_obstacle(plan_, lock_class);
    if (!obstacle) return;
    std::string instead = "a named mutex, a named rwsem's writers, mmap_lock and rcu:R need none";
    if (needs_clock()) {
      instead = "mmap_lock can be timed without them, and blame shows for how long any lock's waiters wait";
    } else if ((resolved_.write_classes & LF_OWNED_CLASSES) != 0) {
      instead = resolved_.is_one_lock() ? formatted("lock_held({}):W needs none", name())
                                        : formatted("lock_blocking({}):W and named locks need none",
                                                    resolved_.lock.kind ? name() : "any");
    } else if (test_.lock.form == LockForm::rcu) {
      instead = "lock_held(rcu):R needs none";
    } else if ((resolved_.write_classes & grace_period_classes) == 0) {
      instead = formatted("lock_waiting({}) needs none", name());
    }
    throw unsupported_error(formatted("{} needs function hooks on {}, but {}", predicate_.text,
                                      cost_of_hooks(lock_class), *obstacle),
                            instead);
  }

  void track(lf_class lock_class) {
    lock_.tracked |= LF_BIT(lock_class);
    plan_.watch(lock_class, lock_.where);
    if (!resolved_.is_one_lock() || !LF_IS(lock_class, LF_OWNED_CLASSES))
      plan_.watches.notes_earlier_calls = 1;
    if (needs_clock()) plan_.watches.timed |= LF_BIT(lock_class);
    const unsigned counted_by_their_word = LF_COUNTED_CLASSES & LF_SELF_COUNTING_CLASSES & ~LF_CPU_CLASSES;
    if (lock_.where.place != LF_AT_ADDRESS || !LF_IS(lock_class, counted_by_their_word)) return;
    const std::size_t entry = index_in(plan_.early_keys, lf_key(lock_class, lock_.where.address));
    lock_.early = entry < LF_MAX_EARLY ? entry + 1 : 0;
  }

  void use_mmap_tracepoints(lf_class lock_class) {
    track(lock_class);
    describe("mmap_lock tracepoints", "each mmap_lock");
  }

  void use_nesting() {
    const bool is_trace = test_.lock.form == LockForm::rcu_trace;
    require(plan_, is_trace ? Feature::tasks_trace_rcu : Feature::preemptible_rcu);
    lock_.nesting = is_trace ? LF_RCU_TRACE_NESTING : LF_RCU_NESTING;
    plan_.program.needs_event_type = 1;
    plan_.program.words |= LF_BIT(LF_IP);
    describe("owner");
  }

  void use_percpu_counters() {
    require_hooks(LF_PERCPU_WRITE);
    if (lock_.where.place != LF_AT_ADDRESS && lock_.where.place != LF_ANYWHERE) {
      throw unsupported_error("a percpu-rwsem's readers can only be followed at a fixed address",
                              "use :W, or ADDRESS as percpu-rwsem");
    }
    std::vector<Address> addresses{lock_.where.address};
    if (lock_.where.place == LF_ANYWHERE) {
      addresses = kallsyms::static_percpu_rwsems(plan_.machine->kernel());
      plan_.warn(
          "readers count only for the static percpu-rwsems; name any other, such as a superblock's, by "
          "address");
    }
    auto& watched = plan_.facts.percpu_locks;
    for (const Address address : addresses) {
      auto* entry =
          std::ranges::find_if(watched, [&](Address other) { return other == address || other == 0; });
      if (entry == std::end(watched)) {
        throw usage_error(formatted("readers of more than {} percpu-rwsems", std::size(watched)),
                          "name fewer");
      }
      *entry = address;
      lock_.percpu |= LF_BIT(entry - watched);
    }
    locate_cpu_offset(plan_);
    plan_.watches.classes |= LF_BIT(LF_PERCPU_READ);
    plan_.watches.notes_earlier_calls = 1;
    plan_.program.classes |= LF_BIT(LF_PERCPU_READ);
    describe("counter deltas", "each context switch");
  }

  void use_contended_set(lf_class lock_class) {
    require(plan_, Feature::contention_tracepoints);
    const bool is_rwbase = lock_class == LF_RWSEM_WRITE || lock_class == LF_RT_RWLOCK_WRITE;
    // On PREEMPT_RT they all wait for an rt-mutex: a writer, for the one inside its lock.
    lock_.contended |=
        (is_rwbase ? LF_BIT(LF_RWSEM_WRITE) : LF_BIT(lock_class)) | (realtime() ? LF_BIT(LF_RT_MUTEX) : 0);
    plan_.watches.contended = 1;
    describe("contention", "each wait");
  }

  /// A holder that falls asleep before anyone waits is blocking only from when the first waiter comes.
  void time_first_waiters(unsigned classes) {
    if ((classes & ~LF_CPU_CLASSES) == 0) return;
    require(plan_, Feature::contention_tracepoints);
    plan_.watches.contended = 1;
  }

  void use_waits(unsigned classes) {
    require(plan_, Feature::contention_tracepoints);
    lock_.tracked = classes;
    plan_.watches.waits = 1;
    describe("contention", "each wait");
    if (resolved_.lock.kind != LockKind::percpu_rwsem || !LF_IS(LF_PERCPU_WRITE, classes)) return;
    if (plan_.machine->kernel().try_symbols()) return watch_switches(LF_BIT(LF_PERCPU_WRITE));
    plan_.warn(predicate_.text +
               " may miss a writer that waits for readers, as the kernel hides its addresses");
  }

  void watch_switches(unsigned classes) {
    if ((classes & ~(LF_FUTEX_CLASSES | LF_BIT(LF_VMA))) != 0 && !plan_.machine->kernel().try_symbols()) {
      throw Error(ErrorKind::privilege,
                  "the kernel hides its addresses, so such a wait cannot be told from others",
                  "that takes CAP_SYSLOG, and kernel.kptr_restrict below 2");
    }
    plan_.watches.unreported_classes |= classes;
    describe("context switches", "each context switch");
  }

  void plan_unreported(unsigned classes) {
    const bool is_pthread = test_.lock.form == LockForm::pthread;
    if (test_.relation == Relation::waiting) {
      lock_.tracked = classes;
      plan_.watches.waits = 1;
      watch_switches(classes);
      if (is_pthread || (classes & LF_FUTEX_CLASSES) == 0) return;
      plan_.wants_any_futex = true;
      return plan_.warn(
          predicate_.text +
          " sees only glibc's mutexes and rwlocks; name any other lock as pthread(ADDRESS)@PID");
    }
    if (!is_pthread && test_.lock.form != LockForm::flock) {
      throw unsupported_error(
          formatted("nothing records who holds {}{}", test_.lock.form == LockForm::kind ? "a " : "", name()),
          formatted("lock_waiting({}) finds its waiters, and blame its holders; pthread(NAME)@PID and "
                    "flock(\"PATH\") can be held",
                    name()));
    }
    describe("owner");
    is_pthread ? read_pthread_owner() : read_file_locks(classes);
    // A file lock lists the requests that it blocks, but not since when.
    if (test_.relation != Relation::blocking || (!is_pthread && !plan_.needs.off_cpu)) return;
    plan_.watches.contended = 1;
    watch_switches(is_pthread ? LF_FUTEX_CLASSES : LF_FLOCK_CLASSES);
  }

  void read_file_locks(unsigned classes) {
    lock_.where.place = LF_ON_FILE;
    lock_.file_modes = (LF_IS(LF_FLOCK_READ, classes) ? 1 : 0) | (LF_IS(LF_FLOCK_WRITE, classes) ? 2 : 0);
  }

  void read_pthread_owner() {
    if (test_.mode == Mode::read) throw usage_error("a pthread mutex has no read mode", "leave out the mode");
    if (resolved_.variable_size != 0 && resolved_.variable_size != LF_PTHREAD_MUTEX_SIZE) {
      throw usage_error(
          formatted("{} has {} bytes, so it is no pthread_mutex_t", test_.lock.name, resolved_.variable_size),
          formatted("only that records its owner; for one inside it, give the offset: {}+0", test_.lock.name),
          test_.lock.owner_span);
    }
    lock_.early = 1 + index_in(plan_.pthread_mutexes, {test_.lock.process, lock_.where.address});
    if (lock_.early > LF_MAX_EARLY)
      throw usage_error(formatted("more than {} pthread mutexes", int{LF_MAX_EARLY}), "name fewer");
  }

  /// PREEMPT_RT builds these on an rt-mutex, and the tracepoints do not say which of them it is in.
  void check_waits_tell_the_kind(unsigned classes) const {
    constexpr unsigned on_rt_mutexes = LF_BIT(LF_MUTEX) | LF_BIT(LF_RT_SPIN) | LF_BIT(LF_RWSEM_READ) |
                                       LF_BIT(LF_RWSEM_WRITE) | LF_BIT(LF_RT_RWLOCK_READ) |
                                       LF_BIT(LF_RT_RWLOCK_WRITE);
    const bool waits = test_.relation == Relation::waiting;
    if ((classes & on_rt_mutexes) == 0 || (!waits && lock_.contended == 0)) return;
    throw unsupported_error(
        formatted("PREEMPT_RT reports a wait for a {} as it does one for other kinds of lock", name()),
        formatted("name the lock, or use {}", waits ? "lock_waiting(any)" : "lock_blocking(any)"));
  }

  /// No tracepoint reports a spinlock's first waiter, or a writer that spins for an rwsem.
  void look_for_spinners(unsigned classes) {
    const bool waits = test_.relation == Relation::waiting;
    if (!waits && test_.lock.form != LockForm::any)
      warn_of_unqueued_spinlocks(plan_, classes, predicate_.text);
    const unsigned spun_for = (waits ? LF_CPU_CLASSES : 0) | (realtime() ? 0 : LF_BIT(LF_RWSEM_WRITE));
    if (((waits ? classes : lock_.contended) & spun_for) == 0) return;
    if (const kallsyms::SymbolTable* symbols = plan_.machine->kernel().try_symbols()) {
      plan_.watches.spins = spin_code_in(*symbols);
    } else if (test_.lock.form != LockForm::any) {
      plan_.warn(predicate_.text + " misses some waiters while they spin, as the kernel hides its addresses");
    }
  }

  void note_interrupts(unsigned classes) {
    // Its holds are recorded even where no sample can fall in them.
    if (classes != 0 && (classes & ~resolved_.interrupts_always_off) == 0 && !lock_.is_recorded)
      predicate_.value_to_a_clock = false;
    predicate_.partly_hidden_from_clocks = (classes & resolved_.interrupts_ever_off) != 0;
  }

  const grammar::LockTest& test_;
  Plan& plan_;
  ResolvedLock resolved_;
  lf_lock& lock_;
  Predicate& predicate_;
};

}  // namespace

void plan_lock_test(const grammar::LockTest& test, bool negated, Plan& plan) {
  LockPlanner(test, negated, plan).run();
}

}  // namespace lockfilter
