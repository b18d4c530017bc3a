#include "stalls/sample/live_kernel.hpp"

namespace lockfilter::stalls::sample {

LiveKernel::LiveKernel(const LiveMachine& machine)
    : LiveKernel(machine, std::make_shared<kernel::LockNames>(machine)) {}

LiveKernel::LiveKernel(const LiveMachine& machine, std::shared_ptr<kernel::LockNames> static_locks)
    : machine_(machine),
      is_realtime_(machine.kernel().is_realtime()),
      static_locks_(std::move(static_locks)),
      symbols_(machine.functions()),
      cgroups_(machine),
      objects_(machine, cgroups_) {}

std::shared_ptr<LiveKernel> LiveKernel::renewed() const {
  return std::shared_ptr<LiveKernel>(new LiveKernel(machine_, static_locks_));
}

std::string LiveKernel::function_at(Address address) {
  return std::string(symbols_.find(address).value_or(kallsyms::Function{}).name);
}

ObjectPtr LiveKernel::object_around(const kernel::WaiterSample& waiter_sample, ObjectPtr before) {
  if (waiter_sample.kind == LockKind::futex) return futexes_.describe(waiter_sample, std::move(before));
  return objects_.around(waiter_sample, std::move(before));
}

CauseObjects LiveKernel::name(const lf_cause_objects& objects) {
  kernel::ObjectNames& names = objects_.names();
  CauseObjects named;
  kernel::Limits& limits = names.limits();
  named.cpu = limits.cpu_max(objects.throttles.cpu);
  named.reads = limits.io_max(objects.throttles.io[kernel::Limits::reads], kernel::Limits::reads);
  named.writes = limits.io_max(objects.throttles.io[kernel::Limits::writes], kernel::Limits::writes);
  named.memory = objects.reclaimed_cgroup != 0 ? limits.memory(objects.reclaimed_cgroup)
                                               : limits.memory_high(objects.own_cgroups);
  named.io_cost = limits.io_cost(objects.own_cgroups);
  named.io_latency = limits.io_latency(objects.own_cgroups);
  if (objects.disk != 0) named.device = names.disk_at(objects.disk);
  if (objects.super_block != 0) {
    named.device = names.device_of(objects.super_block);
    named.mount = names.mount_of(objects.super_block);
  }
  if (objects.peer_family != 0)
    named.peer = kernel::endpoint_text(objects.peer_family, objects.peer_address, objects.peer_port);
  return named;
}

std::string LiveKernel::container_of(const std::string& cgroup) {
  if (!pods_ && report::container_of(cgroup).starts_with("pod ")) pods_ = report::read_pod_names();
  return pods_ ? report::container_of(cgroup, *pods_) : report::container_of(cgroup);
}

}  // namespace lockfilter::stalls::sample
