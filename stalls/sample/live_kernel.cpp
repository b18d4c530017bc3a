#include "stalls/sample/live_kernel.hpp"

namespace lockfilter::blame {

LiveKernel::LiveKernel(const LiveMachine& machine)
    : LiveKernel(machine, std::make_shared<session::LockNames>(machine)) {}

LiveKernel::LiveKernel(const LiveMachine& machine, std::shared_ptr<session::LockNames> static_locks)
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

waits::ObjectPtr LiveKernel::object_around(const session::Sighting& sighting, waits::ObjectPtr before) {
  if (sighting.kind == LockKind::futex) return futexes_.describe(sighting, std::move(before));
  return objects_.around(sighting, std::move(before));
}

waits::CauseObjects LiveKernel::name(const lf_cause_objects& objects) {
  session::ObjectNames& names = objects_.names();
  waits::CauseObjects named;
  session::Limits& limits = names.limits();
  named.cpu = limits.cpu_max(objects.throttles.cpu);
  named.reads = limits.io_max(objects.throttles.io[session::Limits::reads], session::Limits::reads);
  named.writes = limits.io_max(objects.throttles.io[session::Limits::writes], session::Limits::writes);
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
    named.peer = session::endpoint_text(objects.peer_family, objects.peer_address, objects.peer_port);
  return named;
}

std::string LiveKernel::container_of(const std::string& cgroup) {
  if (!pods_ && report::container_of(cgroup).starts_with("pod ")) pods_ = report::read_pod_names();
  return pods_ ? report::container_of(cgroup, *pods_) : report::container_of(cgroup);
}

std::vector<std::string> LiveKernel::user_stack(std::uint32_t number) {
  return number != 0 ? user_stacks_.frames_of(number) : std::vector<std::string>{};
}

std::string LiveKernel::user_function(std::uint32_t number) {
  return number != 0 ? user_stacks_.function_of(number) : "";
}

}  // namespace lockfilter::blame
