#include "stalls/sample/live_kernel.hpp"

#include "base/endpoints.hpp"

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
  CauseObjects named{.net_namespace = static_cast<std::uint32_t>(objects.net_namespace)};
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
    named.peer = endpoint_text(objects.peer_family, objects.peer_address, objects.peer_port);
  return named;
}

Address LiveKernel::variable_in(const lf_user_context& context, const std::string& name) try {
  return variables_.named(static_cast<int>(context.pid), context.mm, name).address;
} catch (const Error&) {
  return 0;
}

std::vector<std::string> LiveKernel::constants_in(const lf_user_context& context,
                                                  const std::vector<Address>& addresses) try {
  return variables_.constants_at(static_cast<int>(context.pid), context.mm, addresses);
} catch (const Error&) {
  return {};  // It has ended.
}

bool LiveKernel::check_for_go(std::uint32_t pid, std::uint64_t started) {
  constexpr std::size_t max_remembered = 10'000;
  if (runs_go_.size() >= max_remembered) runs_go_.clear();
  const auto [known, is_new] = runs_go_.try_emplace({pid, started});
  if (!is_new) return known->second;
  known->second = variables_.runs_go(static_cast<int>(pid));
  if (known->second && go_processes_.size() < max_remembered) add_once(go_processes_, std::to_string(pid));
  return known->second;
}

std::vector<std::string> LiveKernel::warnings() {
  std::vector<std::string> warnings = user_stacks_.warnings();
  if (!go_processes_.empty()) {
    warnings.push_back(
        formatted("the locks of Go cannot be seen, as a goroutine waits in its runtime and not in the "
                  "kernel; for process {}, use Go's "
                  "mutex profile, which runtime.SetMutexProfileFraction turns on",
                  first_few(go_processes_, ", ")));
  }
  return warnings;
}

std::string LiveKernel::container_of(const std::string& cgroup) {
  if (!pods_ && report::container_of(cgroup).starts_with("pod ")) pods_ = report::read_pod_names();
  return pods_ ? report::container_of(cgroup, *pods_) : report::container_of(cgroup);
}

}  // namespace lockfilter::stalls::sample
