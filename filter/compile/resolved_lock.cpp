#include "filter/compile/resolved_lock.hpp"

#include <algorithm>

#include "base/errors.hpp"
#include "base/text.hpp"
#include "filter/compile/member_path.hpp"
#include "filter/compile/object_types.hpp"
#include "filter/compile/requirements.hpp"
#include "kallsyms/classify.hpp"
#include "kallsyms/well_known_locks.hpp"

namespace lockfilter {
namespace {

using grammar::LockForm;
using grammar::LockName;

void add_classes(ResolvedLock& resolved, LockKind kind, bool realtime) {
  const auto [read, write] = kallsyms::classes_of(kind, realtime);
  if (read != LF_NO_CLASS) resolved.read_classes |= LF_BIT(read);
  resolved.write_classes |= LF_BIT(write);
}

void resolve_static(const LockName& name, Tracking& tracking, ResolvedLock& resolved) {
  std::vector<std::string> warnings;
  const auto found = kallsyms::resolve_static_lock(name, tracking.machine->kernel(), warnings);
  for (std::string& warning : warnings) tracking.warn(std::move(warning));
  resolved.lock = found.lock;
  resolved.interrupts_ever_off = found.interrupts_ever_off;
  resolved.interrupts_always_off = found.interrupts_always_off;
  resolved.where = {.address = *found.lock.address, .place = LF_AT_ADDRESS};
  if (found.lock.module.empty()) return;
  const Machine::Module module = tracking.machine->module(found.lock.module);
  resolved.where.module_node = module.node_pointer;
  resolved.where.module_id = module.id;
  tracking.modules.emplace_back(found.lock.module, module);
}

/// Follows `name`'s members from a struct of type `start`. They must end at a lock.
void resolve_members(const LockName& name, const kallsyms::Types& types, kallsyms::Types::Id start,
                     ResolvedLock& resolved) {
  const auto type = follow_member_path(name.name, start, types, resolved.where, name.members_span);
  const auto kind = types.lock_kind(type);
  LockName unstated = name;
  unstated.kind.reset();
  const std::string fact = formatted("{} is a {}", canonical(unstated), types.describe(type));
  if (name.kind && kind && name.kind != kind)
    throw usage_error(fact, formatted("leave out 'as {}'", to_string(*name.kind)));
  if (!name.kind && !kind) {
    const auto locks_of = [&types](kallsyms::Types::Id outer) {
      std::vector<std::string_view> locks = types.member_names(outer);
      std::erase_if(locks, [&](std::string_view member) {
        return !types.lock_kind(types.member(outer, member)->type);
      });
      return join(locks, ", ");
    };
    std::string hint = "if it starts with one, state its kind with 'as'";
    if (const std::string inner = locks_of(type); !inner.empty()) {
      hint = "its locks are " + inner;
    } else if (const std::string beside = locks_of(start); !beside.empty() && name.form != LockForm::path) {
      hint = formatted("the locks of a {} are {}", types.describe(start), beside);
    }
    throw usage_error(fact + ", not a lock", hint);
  }
  resolved.lock.kind = name.kind ? name.kind : kind;
  resolved.lock.evidence = name.kind ? "stated" : "btf";
  resolved.lock.detail = fact;
}

void resolve_path(const LockName& name, const Tracking& tracking, ResolvedLock& resolved) {
  const kallsyms::Types& types = tracking.machine->kernel().types();
  resolve_members(name, types, *types.find_struct("task_struct"), resolved);
}

/// Gives an error about the file or the type a caret of its own.
template <class Find>
auto find_owner(const LockName& name, const Find& find) {
  try {
    return find();
  } catch (const Error& error) {
    throw Error(error.kind(), error.what(), error.hint(), name.owner_span);
  }
}

void resolve_inode(const LockName& name, Tracking& tracking, ResolvedLock& resolved) {
  const kallsyms::Types& types = tracking.machine->kernel().types();
  resolve_members(name, types, types.find_struct("inode").value_or(0), resolved);

  // An inode's superblock stays for as long as it does. Any other pointer is followed at each sample.
  lf_location& where = resolved.where;
  const bool is_fixed = where.hop_count == 0 || (where.hop_count == 1 && name.name.starts_with("i_sb->"));
  const std::span hops(where.hops, is_fixed ? where.hop_count : 0);
  const Address start =
      tracking.pinned
          .emplace_back(find_owner(name, [&] { return tracking.machine->inode(name.owner, hops); }))
          .address;
  where.start = start;
  if (!is_fixed) return;
  where = {.address = start + where.address, .place = LF_AT_ADDRESS};
  resolved.lock.address = where.address;
}

/// FUNCTION::VARIABLE is written as TYPE::MEMBER is. Returns whether it is that.
bool resolve_in_function(const LockName& name, Tracking& tracking, ResolvedLock& resolved) {
  const kallsyms::KernelView& kernel = tracking.machine->kernel();
  const bool is_type = std::ranges::count(object_types(), name.owner, &ObjectType::name) > 0 ||
                       (kernel.try_types() && kernel.try_types()->find_struct(name.owner));
  const std::vector<Address> found = is_type || !kernel.try_symbols()
                                         ? std::vector<Address>{}
                                         : kallsyms::locks_inside(name.owner, name.name, kernel);
  if (found.size() != 1) return false;
  resolve_static({.form = LockForm::address, .number = found.front(), .kind = name.kind}, tracking, resolved);
  resolved.lock.name = canonical(name);
  return true;
}

void resolve_member(const LockName& name, Tracking& tracking, ResolvedLock& resolved) {
  if (resolve_in_function(name, tracking, resolved)) return;
  KnownType type = find_owner(name, [&] { return KnownType::named(name.owner, *tracking.machine); });
  resolve_members(name, *type.types, type.id, resolved);
  if (resolved.where.hop_count != 0) {
    throw usage_error(formatted("{} only points to a lock", canonical(name)),
                      "name the type that holds that lock", name.members_span);
  }
  if (tracking.object_test_count == LF_MAX_OBJECT_TESTS)
    throw usage_error(formatted("more than {} members of types", int{LF_MAX_OBJECT_TESTS}), "name fewer");
  if (!type.facts.taken_by.empty()) {
    resolved.inexactness.emplace(
        ErrorKind::unsupported,
        formatted("{} also matches any other lock that lies as it does beside a list", canonical(name)),
        "name one by the address that blame prints");
  }

  type.test.member += static_cast<__s32>(resolved.where.address);
  resolved.where = {.address = tracking.object_test_count, .place = LF_IN_OBJECT};
  tracking.facts.object_tests[tracking.object_test_count++] = type.test;
  if (type.direct_map != 0) tracking.facts.direct_map = type.direct_map;
  if (type.vmemmap != 0) tracking.facts.vmemmap = type.vmemmap;
}

void resolve_address_space(int pid, Tracking& tracking, ResolvedLock& resolved) {
  const Address start = tracking.pinned.emplace_back(tracking.machine->pid_of(pid)).address;
  resolve_path({LockForm::path, "mm->mmap_lock"}, tracking, resolved);
  resolved.lock.evidence = "built-in";
  resolved.where.start = start;
  resolved.where.starts_at_pid = 1;
}

void resolve_pthread(const LockName& name, Tracking& tracking, ResolvedLock& resolved) {
  const Address mm = tracking.machine->mm_of(name.process);
  Address address = name.number.value_or(0);
  if (!name.name.empty()) {
    const Machine::Variable variable =
        find_owner(name, [&] { return tracking.machine->variable(name.process, name.name); });
    if (address >= variable.size)
      throw usage_error(formatted("{} has only {} bytes", name.name, variable.size), "check the offset");
    resolved.variable_size = name.number ? 0 : variable.size;
    address += variable.address;
  }
  if (address % 4 != 0 || lf_is_kernel_address(address))
    throw usage_error(formatted("{} cannot be a mutex in a process", hex(address)), "check its digits",
                      name.owner_span);
  tracking.address_spaces.push_back({name.process, mm, resolved.lock.name});
  resolved.where = {.address = address, .start = mm, .place = LF_IN_PROCESS};
  resolved.lock.kind = LockKind::futex;
  resolved.lock.address = address;
  resolved.lock.detail = formatted("a lock in the memory of process {}", name.process);
}

void resolve_flock(const LockName& name, Tracking& tracking, ResolvedLock& resolved) {
  const Address inode =
      tracking.pinned.emplace_back(find_owner(name, [&] { return tracking.machine->inode(name.owner, {}); }))
          .address;
  resolved.where = {.address = inode + tracking.machine->kernel().types().offset_of("inode", "i_flctx"),
                    .place = LF_AT_ADDRESS};
  resolved.lock.kind = LockKind::flock;
  resolved.lock.detail = "any flock, POSIX or OFD lock on that file";
}

void resolve_slab(const LockName& name, Tracking& tracking, ResolvedLock& resolved) {
  const kallsyms::SymbolTable* symbols = tracking.machine->kernel().try_symbols();
  Machine::SlabCache cache;
  try {
    cache = tracking.machine->slab_cache(name.name);
  } catch (const Error&) {
    const kallsyms::Symbol* symbol = symbols ? symbols->unique(name.name) : nullptr;
    const bool well_known =
        std::ranges::count(kallsyms::well_known_locks(), name.name, &kallsyms::WellKnownLock::name) > 0;
    if (!well_known && (!symbol || symbol->is_function)) throw;
    throw usage_error(formatted("& is for slab caches, and {} is a variable", name.name), "drop the &");
  }
  if (cache.merged_as == name.name) {
    tracking.warn(formatted(
        "the slab cache {} also has the objects of others that the kernel has merged into it", name.name));
  } else if (!cache.merged_as.empty()) {
    resolved.inexactness.emplace(
        ErrorKind::unsupported,
        formatted("the kernel has merged {} into the slab cache {}, whose other locks match too", name.name,
                  cache.merged_as),
        formatted("&{} means all of them; booting with slab_nomerge parts them", cache.merged_as));
  }
  resolved.where = {.address = cache.address, .place = LF_IN_SLAB};
  tracking.facts.direct_map = cache.direct_map;
  tracking.facts.vmemmap = cache.vmemmap;
}

}  // namespace

ResolvedLock resolve_lock(const LockName& given, Tracking& tracking) {
  const auto realtime = [&tracking] { return tracking.machine->kernel().is_realtime(); };
  LockName name = given;
  if (name.kind == LockKind::raw_spinlock && !realtime()) {
    if (name.form == LockForm::kind) {
      throw unsupported_error("only PREEMPT_RT tells raw spinlocks from others", "use spinlock");
    }
    name.kind = LockKind::spinlock;
  }

  ResolvedLock resolved{.lock = {.name = canonical(name), .kind = name.kind, .evidence = "built-in"},
                        .where = {.place = LF_ANYWHERE}};
  const auto is = [&resolved](LockKind kind, lf_place place, std::string detail) {
    resolved.lock.kind = kind;
    resolved.lock.detail = std::move(detail);
    resolved.where.place = place;
  };
  switch (name.form) {
    case LockForm::symbol:
    case LockForm::address:
      if (name.form == LockForm::address && name.kind && kallsyms::is_unreported(*name.kind)) {
        resolved.where = {.address = *name.number, .place = LF_AT_ADDRESS};
        resolved.lock.evidence = "stated";
      } else {
        resolve_static(name, tracking, resolved);
      }
      break;
    case LockForm::pthread: resolve_pthread(name, tracking, resolved); break;
    case LockForm::flock: resolve_flock(name, tracking, resolved); break;
    case LockForm::path: resolve_path(name, tracking, resolved); break;
    case LockForm::inode: resolve_inode(name, tracking, resolved); break;
    case LockForm::member: resolve_member(name, tracking, resolved); break;
    case LockForm::mmap_lock: resolve_path({LockForm::path, "mm->mmap_lock"}, tracking, resolved); break;
    case LockForm::siglock: resolve_path({LockForm::path, "sighand->siglock"}, tracking, resolved); break;
    case LockForm::mmap_lock_of_process:
      resolve_address_space(static_cast<int>(*name.number), tracking, resolved);
      is(LockKind::rwsem, LF_ON_PATH, "that process's mm->mmap_lock");
      break;
    case LockForm::mmap_lock_any: is(LockKind::rwsem, LF_IN_MM, "any process's mm->mmap_lock"); break;
    case LockForm::rq_lock:
      require(tracking, kallsyms::Feature::group_scheduling);
      is(realtime() ? LockKind::raw_spinlock : LockKind::spinlock, LF_IN_RUNQUEUE,
         "any CPU's run queue lock");
      break;
    case LockForm::zone_lock: is(LockKind::spinlock, LF_IN_ZONE, "any memory zone's lock"); break;
    case LockForm::rcu: is(LockKind::rcu, LF_ANYWHERE, "a read section, or a wait for a grace period"); break;
    case LockForm::rcu_trace: is(LockKind::rcu, LF_ANYWHERE, "an RCU Tasks Trace read section"); break;
    case LockForm::slab:
      resolve_slab(name, tracking, resolved);
      resolved.lock.detail = "any lock in that slab cache's objects";
      break;
    case LockForm::kind: resolved.lock.detail = "any lock of that kind"; break;
    case LockForm::any: resolved.lock.detail = "any lock"; break;
  }

  if (resolved.lock.kind) {
    add_classes(resolved, *resolved.lock.kind, realtime());
  } else {
    using enum LockKind;
    for (const LockKind kind :
         {mutex, rt_mutex, rwsem, percpu_rwsem, semaphore, spinlock, raw_spinlock, rwlock}) {
      add_classes(resolved, kind, realtime());
    }
  }
  if (name.form == LockForm::pthread) resolved.write_classes |= LF_BIT(LF_FUTEX_UNSURE);
  if (resolved.lock.kind == LockKind::vma &&
      !tracking.machine->kernel().types().member("mm_struct", "vma_writer_wait")) {
    throw unsupported_error("this kernel has no VMA locks of their own kind",
                            "from 6.4 to 6.14 they are rwsems: use &vma_lock");
  }
  if (name.form == LockForm::siglock || name.form == LockForm::rq_lock || name.form == LockForm::zone_lock) {
    resolved.interrupts_ever_off = resolved.interrupts_always_off = LF_BIT(LF_SPIN);
  } else if (!resolved.is_one_lock()) {
    resolved.interrupts_ever_off = LF_CPU_CLASSES;
  }
  resolved.is_mmap_lock = name.form == LockForm::mmap_lock || name.form == LockForm::mmap_lock_of_process ||
                          (name.form == LockForm::path && name.name.ends_with("mm->mmap_lock"));
  return resolved;
}

void require_contention(const ResolvedLock& lock) {
  if ((lock.write_classes & grace_period_classes) == 0) return;
  throw unsupported_error(
      formatted("the kernel reports no contention on {}", lock.lock.name),
      formatted("lock_held({}):W finds the tasks that wait for a grace period", lock.lock.name));
}

}  // namespace lockfilter
