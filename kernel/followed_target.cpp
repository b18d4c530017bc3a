#include "kernel/followed_target.hpp"

#include <bpf/bpf.h>

#include "base/errors.hpp"
#include "filter/attach/bpf_support.hpp"

namespace lockfilter::kernel {

FollowedTarget::FollowedTarget(const Target& target, const LiveMachine& machine)
    : settings_{.pid_namespace = machine.pid_namespace(),
                .is_system_wide = target.is_system_wide(),
                .command = static_cast<__u32>(target.command.value_or(0)),
                .has_descendants = target.has_descendants},
      followed_(std::make_shared<Fd>(create_array<lf_task_set>("lf_followed", 1))),
      named_(std::make_shared<Fd>(create_map(BPF_MAP_TYPE_HASH, "lf_named", sizeof(__u8),
                                             target.processes.size() + target.threads.size()))) {
  if (target.cgroups.size() > LF_MAX_CGROUPS) {
    throw usage_error(formatted("more than {} cgroups", int{LF_MAX_CGROUPS}), "name one that holds them all");
  }
  for (const std::string& path : target.cgroups)
    settings_.cgroups[settings_.cgroup_count++] = machine.cgroup_id(path);
  for (const pid_t pid : target.processes) store(named_->get(), LF_NAMED_PROCESS | pid, true);
  for (const pid_t tid : target.threads) store(named_->get(), LF_NAMED_THREAD | tid, true);
}

void FollowedTarget::prepare(bpf_object* object) const {
  set_constants(object, LF_TARGET_SECTION, settings_);
  share_maps(object, {{"lf_followed", *followed_}, {"lf_named", *named_}});
}

}  // namespace lockfilter::kernel
