#include "kallsyms/well_known_locks.hpp"

#include <set>

#include "base/text.hpp"

namespace lockfilter::kallsyms {

std::span<const WellKnownLock> well_known_locks() {
  using enum LockKind;
  static constexpr WellKnownLock table[] = {
      {"binfmt_lock", rwlock, "__register_binfmt"},
      {"cgroup_mutex", mutex, "cgroup_path_ns cgroup_attach_task_all"},
      {"cgroup_threadgroup_rwsem", percpu_rwsem, "cgroup_attach_lock exit_signals"},
      {"console_sem", semaphore, "console_lock"},
      {"cpu_add_remove_lock", mutex, "cpu_maps_update_begin"},
      {"cpu_hotplug_lock", percpu_rwsem, "cpus_write_lock"},
      {"cpuset_mutex", mutex, "cpuset_lock"},
      {"css_set_lock", spinlock, "cgroup_path_ns"},
      {"genl_mutex", mutex, "genl_lock"},
      {"inode_hash_lock", spinlock, "__remove_inode_hash"},
      {"jump_label_mutex", mutex, "jump_label_lock"},
      {"namespace_sem", rwsem, "clone_private_mount mark_mounts_for_expiry"},
      {"oom_lock", mutex, "pagefault_out_of_memory moom_callback oom_killer_disable"},
      {"pcpu_alloc_mutex", mutex, "pcpu_balance_workfn"},
      {"pernet_ops_rwsem", rwsem, "register_pernet_subsys"},
      {"pidmap_lock", spinlock, "disable_pid_allocation"},
      {"rtnl_mutex", mutex, "rtnl_lock"},
      {"sb_lock", spinlock, "iterate_supers_type put_super"},
      {"slab_mutex", mutex, "slab_start"},
      {"swap_lock", spinlock, "si_swapinfo"},
      {"swapon_mutex", mutex, "swap_start"},
      {"sysctl_lock", spinlock, "unregister_sysctl_table proc_sys_evict_inode"},
      {"tasklist_lock", rwlock, "walk_process_tree"},
      {"text_mutex", mutex, "text_poke_copy"},
      {"tty_mutex", mutex, "tty_unregister_driver"},
      {"uts_sem", rwsem, "proc_do_uts_string copy_utsname"},
      {"vmap_purge_lock", mutex, "drain_vmap_area_work"},
      {"wq_pool_mutex", mutex, "apply_workqueue_attrs"},
  };
  return table;
}

std::optional<Address> locate(const WellKnownLock& lock, const KernelView& kernel) {
  std::set<Address> answers;
  for (const std::string_view name : split(lock.functions, ' ')) {
    const Symbol* function = kernel.symbols().unique(name);
    if (!function) continue;
    std::vector<Address> taken;
    for (const auto& [address, sites] : kernel.scanner().in(*function).locks) {
      if (kind_of(sites.front().callee->lock_class, kernel.is_realtime()) == lock.kind)
        taken.push_back(address);
    }
    if (taken.size() == 1) answers.insert(taken.front());
  }
  return answers.size() == 1 ? std::optional(*answers.begin()) : std::nullopt;
}

}  // namespace lockfilter::kallsyms
