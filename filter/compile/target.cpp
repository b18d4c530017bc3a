#include "filter/compile/target.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "filter/compile/member_path.hpp"
#include "filter/compile/requirements.hpp"
#include "kallsyms/classify.hpp"
#include "kallsyms/famous_locks.hpp"

namespace lockfilter {
namespace {

using grammar::LockForm;
using grammar::LockName;

void add_classes(Target& target, LockKind kind, bool realtime) {
  const auto [read, write] = kallsyms::classes_of(kind, realtime);
  if (read != LF_NO_CLASS) target.read_classes |= LF_BIT(read);
  target.write_classes |= LF_BIT(write);
}

void resolve_static(const LockName& name, Plan& plan, Target& target) {
  std::vector<std::string> warnings;
  const auto found = kallsyms::resolve_static_lock(name, plan.machine->kernel(), warnings);
  for (std::string& warning : warnings) plan.warn(std::move(warning));
  target.lock = found.lock;
  target.interrupts_ever_off = found.interrupts_ever_off;
  target.interrupts_always_off = found.interrupts_always_off;
  target.where = {.address = *found.lock.address, .place = LF_AT_ADDRESS};
  if (found.lock.module.empty()) return;
  const Machine::Module module = plan.machine->module(found.lock.module);
  target.where.module_node = module.node_pointer;
  target.where.module_id = module.id;
  plan.modules.emplace_back(found.lock.module, module);
}

void resolve_path(std::string_view path, std::optional<LockKind> stated, const Plan& plan, Target& target) {
  const kallsyms::Types& types = plan.machine->kernel().types();
  const auto type = follow_member_path(path, types, target.where);
  const auto kind = types.lock_kind(type);
  const std::string fact = concat("current->", path, " is a ", types.describe(type));
  if (stated && kind && stated != kind)
    throw Error(ErrorKind::usage, fact, concat("leave out 'as ", to_string(*stated), "'"));
  if (!stated && !kind) {
    std::vector<std::string_view> locks;
    for (const std::string_view member : types.member_names(type)) {
      if (types.lock_kind(types.member(type, member)->type)) locks.push_back(member);
    }
    throw Error(ErrorKind::usage, fact + ", not a lock",
                locks.empty() ? "if it starts with one, state its kind with 'as'"
                              : "its locks are " + join(locks, ", "));
  }
  target.lock.kind = stated ? stated : kind;
  target.lock.evidence = stated ? "stated" : "btf";
  target.lock.detail = fact;
}

void resolve_address_space(int pid, Plan& plan, Target& target) {
  const Address mm = plan.machine->mm_of(pid);
  plan.address_spaces.emplace_back(pid, mm);
  const Address lock = mm + plan.machine->kernel().types().offset_of("mm_struct", "mmap_lock");
  target.where = {.address = lock, .place = LF_AT_ADDRESS};
}

void resolve_slab(const LockName& name, Plan& plan, Target& target) {
  const kallsyms::SymbolTable* symbols = plan.machine->kernel().try_symbols();
  Machine::SlabCache cache;
  try {
    cache = plan.machine->slab_cache(name.name);
  } catch (const Error&) {
    const kallsyms::Symbol* symbol = symbols ? symbols->unique(name.name) : nullptr;
    const bool famous =
        std::ranges::count(kallsyms::famous_locks(), name.name, &kallsyms::FamousLock::name) > 0;
    if (!famous && (!symbol || symbol->is_function)) throw;
    throw Error(ErrorKind::usage, concat("& is for slab caches, and ", name.name, " is a variable"),
                "drop the &");
  }
  if (!cache.merged_as.empty()) {
    plan.warn(concat("the kernel has merged ", name.name, " with other slab caches, as ", cache.merged_as,
                     ", so their locks count too; booting with slab_nomerge parts them"));
  }
  target.where = {.address = cache.address, .place = LF_IN_SLAB};
  plan.program.machine.direct_map = cache.direct_map;
  plan.program.machine.vmemmap = cache.vmemmap;
}

}  // namespace

Target resolve_target(const LockName& given, Plan& plan) {
  const auto realtime = [&plan] { return plan.machine->kernel().is_realtime(); };
  LockName name = given;
  if (name.kind == LockKind::raw_spinlock && !realtime()) {
    if (name.form == LockForm::kind) {
      throw Error(ErrorKind::unsupported, "only PREEMPT_RT tells raw spinlocks from others", "use spinlock");
    }
    name.kind = LockKind::spinlock;
  }

  Target target{.lock = {.name = canonical(name), .kind = name.kind, .evidence = "built-in"},
                .where = {.place = LF_ANYWHERE}};
  const auto is = [&target](LockKind kind, lf_place place, std::string detail) {
    target.lock.kind = kind;
    target.lock.detail = std::move(detail);
    target.where.place = place;
  };
  switch (name.form) {
    case LockForm::symbol:
    case LockForm::address: resolve_static(name, plan, target); break;
    case LockForm::path: resolve_path(name.name, name.kind, plan, target); break;
    case LockForm::mmap_lock: resolve_path("mm->mmap_lock", {}, plan, target); break;
    case LockForm::siglock: resolve_path("sighand->siglock", {}, plan, target); break;
    case LockForm::mmap_lock_of_process:
      resolve_address_space(static_cast<int>(*name.number), plan, target);
      is(LockKind::rwsem, LF_AT_ADDRESS, "that process's mm->mmap_lock");
      break;
    case LockForm::mmap_lock_any: is(LockKind::rwsem, LF_IN_MM, "any process's mm->mmap_lock"); break;
    case LockForm::rq_lock:
      require_member(plan, "cfs_rq", "rq", "CONFIG_FAIR_GROUP_SCHED");
      is(realtime() ? LockKind::raw_spinlock : LockKind::spinlock, LF_IN_RUNQUEUE,
         "any CPU's run queue lock");
      break;
    case LockForm::zone_lock: is(LockKind::spinlock, LF_IN_ZONE, "any memory zone's lock"); break;
    case LockForm::rcu: is(LockKind::rcu, LF_ANYWHERE, "a read section, or a wait for a grace period"); break;
    case LockForm::rcu_trace: is(LockKind::rcu, LF_ANYWHERE, "an RCU Tasks Trace read section"); break;
    case LockForm::slab:
      resolve_slab(name, plan, target);
      target.lock.detail = "any lock in that slab cache's objects";
      break;
    case LockForm::kind: target.lock.detail = "any lock of that kind"; break;
    case LockForm::any: target.lock.detail = "any lock"; break;
  }

  if (target.lock.kind) {
    add_classes(target, *target.lock.kind, realtime());
  } else {
    using enum LockKind;
    for (const LockKind kind :
         {mutex, rt_mutex, rwsem, percpu_rwsem, semaphore, spinlock, raw_spinlock, rwlock}) {
      add_classes(target, kind, realtime());
    }
  }
  if (name.form == LockForm::siglock || name.form == LockForm::rq_lock || name.form == LockForm::zone_lock) {
    target.interrupts_ever_off = target.interrupts_always_off = LF_BIT(LF_SPIN);
  } else if (!target.is_one_lock()) {
    target.interrupts_ever_off = LF_CPU_CLASSES;
  }
  return target;
}

}  // namespace lockfilter
