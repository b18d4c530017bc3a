#include "stalls/model/usage.hpp"

#include <algorithm>
#include <set>

#include "base/vectors.hpp"
#include "profile/report/breakdown.hpp"

namespace lockfilter::stalls {
namespace {

constexpr std::size_t max_consumers = 50'000, max_users = 8;

std::string cpu_of(std::uint32_t tid, std::uint64_t started) { return formatted("{} {}", tid, started); }

std::string disk_of(Cause cause, const std::string& device) {
  return formatted("{} {}", cause == Cause::dirty_throttle ? "pages" : "queue", device);
}

}  // namespace

void Usage::add(const std::string& resource, Consumer user, double amount) {
  TaskId& process = user.process;
  process.tid = 0;
  process.started = 0;
  process.comm = process.process_comm;
  // Once it is full, the rest still counts, so that no share comes out too large.
  const auto known = amounts_.find(resource);
  if (entries_ >= max_consumers && known == amounts_.end()) return;
  if (entries_ >= max_consumers && !known->second.contains(user)) user = {};
  const auto [entry, is_new] = amounts_[resource].try_emplace(std::move(user));
  entry->second += amount;
  entries_ += is_new ? 1 : 0;
}

void Usage::add_cpu(std::uint32_t tid, std::uint64_t started, const TaskId& user, double ns) {
  add(cpu_of(tid, started), {user}, ns);
}

void Usage::add(const lf_cpu_use& sample) {
  const TaskId user = TaskId::of(sample.user);
  for (const lf_queued_task& task :
       std::span(sample.queued).first(std::min<__u32>(sample.count, LF_QUEUED_TASKS))) {
    add_cpu(task.tid, task.started, user, sample.span);
    if (task.is_target != 0) add(of_target, {sample.is_target != 0 ? TaskId{} : user}, sample.span);
  }
}

void Usage::add_bytes(Cause cause, const std::string& device, Consumer user, double bytes) {
  if (bytes > 0) add(disk_of(cause, device), std::move(user), bytes);
}

void Usage::add(const Usage& other) {
  for (const auto& [resource, amounts] : other.amounts_) {
    for (const auto& [user, amount] : amounts) add(resource, user, amount);
  }
}

Users Usage::users_of(const std::string& resource, KernelFacts& kernel, double least) const {
  struct Sum {
    User user;
    double amount = 0, largest = 0;
    std::set<std::uint32_t> pids;
  };
  const auto found = amounts_.find(resource);
  if (found == amounts_.end()) return {};
  std::map<std::pair<std::string, std::string>, Sum> by_name;
  double all = 0;
  for (const auto& [consumer, amount] : found->second) {
    all += amount;
    if (consumer == Consumer{}) continue;
    const std::string comm = consumer.process.comm.data();
    const std::string cgroup = comm.empty() ? consumer.cgroup : kernel.cgroup_path(consumer.process.cgroup);
    Sum& sum = by_name[{without_cpu(comm), cgroup}];
    sum.amount += amount;
    sum.pids.insert(consumer.process.pid);
    if (amount <= sum.largest) continue;
    sum.largest = amount;
    sum.user = {comm, consumer.process.pid, cgroup, kernel.container_of(cgroup), consumer.file};
  }

  Users users;
  if (all < least) return users;
  for (auto& [name, sum] : by_name) {
    if (sum.pids.size() > 1) sum.user.comm = name.first;
    if (sum.pids.size() > 1 || sum.user.comm.empty()) sum.user.pid.reset();
    if (sum.largest < sum.amount / 2) sum.user.file.clear();
    sum.user.percent = static_cast<unsigned>(100 * sum.amount / all + 1e-6);
    if (sum.user.percent > 0) users.push_back(std::move(sum.user));
  }
  std::ranges::stable_sort(users, std::greater{}, &User::percent);
  users.resize(std::min(users.size(), max_users));
  return users;
}

void Usage::name_users(Link& link, KernelFacts& kernel) const {
  const Cause cause = link.cause;
  if (cause == Cause::no_cpu) {
    link.users = users_of(cpu_of(link.task.tid, link.task.started), kernel, few_samples_ns);
    if (!link.users.empty() && !link.waits_for) link.waits_for = WaitsFor{"cpu", "", "a CPU", "has that CPU"};
  } else if (cause == Cause::disk || cause == Cause::dirty_throttle || cause == Cause::journal) {
    link.users = users_of(disk_of(cause, link.cause_object), kernel);
  }
}

}  // namespace lockfilter::stalls
