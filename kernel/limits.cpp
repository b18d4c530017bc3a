#include "kernel/limits.hpp"

#include "base/text.hpp"

namespace lockfilter::kernel {
namespace {

constexpr int deepest_cgroup = 64;
constexpr std::uint64_t unlimited = ~std::uint64_t{0}, ns_in_us = 1000;

}  // namespace

std::string Limits::path_of(Address cgroup) {
  const auto node_of = [this](Address each) { return structs_.read(each, "cgroup", "kn"); };
  if (node_of(cgroup) == 0) return {};
  if (structs_.read<int>(structs_.read(cgroup, "cgroup", "root"), "cgroup_root", "hierarchy_id") == 0)
    return cgroups_.path_of(structs_.read(node_of(cgroup), "kernfs_node", "id"));
  // With cgroup v1 it is in another hierarchy, whose IDs mean other cgroups.
  std::string path;
  for (int depth = 0; depth < deepest_cgroup && structs_.read(cgroup, "cgroup", "self.parent") != 0;
       ++depth) {
    path.insert(0, "/" + machine_.memory().text_at(structs_.read(node_of(cgroup), "kernfs_node", "name")));
    cgroup = structs_.read(cgroup, "cgroup", "self.parent");
  }
  return path;
}

Address Limits::state_in(Address own, std::string_view controller) const {
  const auto states = structs_.types.member("css_set", "subsys");
  for (std::size_t at = 0; own != 0 && states && at < structs_.types.size_of(states->type);
       at += sizeof(Address)) {
    const Address state = structs_.word_at(own + states->offset + at);
    const Address name =
        structs_.read(structs_.read(state, "cgroup_subsys_state", "ss"), "cgroup_subsys", "name");
    if (name != 0 && machine_.memory().text_at(name) == controller) return state;
  }
  return 0;
}

Limit Limits::cpu_max(Address task_group) {
  const auto quota = structs_.read<std::uint64_t>(task_group, "task_group", "cfs_bandwidth.quota"),
             period = structs_.read<std::uint64_t>(task_group, "task_group", "cfs_bandwidth.period");
  if (period == 0) return {};
  // It may have been lifted since.
  return {path_of(structs_.read(task_group, "task_group", "css.cgroup")), "cpu.max",
          quota != unlimited ? formatted("{} {}", quota / ns_in_us, period / ns_in_us) : ""};
}

std::map<Address, int> Limits::throttled_periods(Address task) const {
  std::map<Address, int> periods;
  Address group = structs_.read(task, "task_struct", "sched_task_group");
  for (int depth = 0; depth < deepest_cgroup && group != 0; ++depth) {
    if (const int count = structs_.read<int>(group, "task_group", "cfs_bandwidth.nr_throttled"))
      periods[group] = count;
    group = structs_.read(group, "task_group", "parent");
  }
  return periods;
}

Limit Limits::limit_on_io(Address policy_data, std::string file, std::string value) {
  const Address group = structs_.read(policy_data, "blkg_policy_data", "blkg");
  const Address disk = structs_.read(structs_.read(group, "blkcg_gq", "q"), "request_queue", "disk");
  if (disk == 0) return {};
  return {path_of(structs_.read(structs_.read(group, "blkcg_gq", "blkcg"), "blkcg", "css.cgroup")),
          std::move(file), std::move(value), structs_.text(disk, "gendisk", "disk_name")};
}

Limit Limits::io_max(Address throttle, Direction direction) {
  std::vector<std::string> settings;
  const auto add = [&]<class Value>(std::string_view name, Value none) {
    // Before 6.10 each direction has two values, of which io.max is the last.
    const auto all = structs_.types.member("throtl_grp", name);
    if (!all || throttle == 0) return;
    const std::size_t end = all->offset + structs_.types.size_of(all->type) / 2 * (direction + 1);
    const Value value = structs_.memory.value_at<Value>(throttle + end - sizeof(Value)).value_or(none);
    if (value != none) settings.push_back(formatted("{}{}={}", direction == reads ? "r" : "w", name, value));
  };
  add("bps", unlimited);
  add("iops", ~0U);
  return limit_on_io(throttle, "io.max", join(settings, " "));
}

std::vector<Address> Limits::policy_data_of(Address group) const {
  std::vector<Address> all;
  const auto places = structs_.types.member("blkcg_gq", "pd");
  for (std::size_t at = 0; group != 0 && places && at < structs_.types.size_of(places->type);
       at += sizeof(Address)) {
    if (const Address data = structs_.word_at(group + places->offset + at)) all.push_back(data);
  }
  return all;
}

std::vector<Address> Limits::policy_data_in(Address own) const {
  constexpr int max_disks = 1024;
  std::vector<Address> all;
  Address link = structs_.read(state_in(own, "io"), "blkcg", "blkg_list.first");
  for (int disks = 0; link != 0 && disks < max_disks; ++disks, link = structs_.word_at(link))
    std::ranges::copy(policy_data_of(structs_.container_of(link, "blkcg_gq", "blkcg_node")),
                      std::back_inserter(all));
  return all;
}

std::vector<Address> Limits::bios_queued_at(Address head) const {
  constexpr std::size_t max_bios = 4096;
  std::vector<Address> bios;
  for (const Address node : machine_.list(head, "throtl_qnode", "node")) {
    // 6.16 split the list in two.
    for (const std::string_view first : {"bios.head", "bios_bps.head", "bios_iops.head"}) {
      for (Address bio = structs_.read(node, "throtl_qnode", first); bio != 0 && bios.size() < max_bios;
           bio = structs_.read(bio, "bio", "bi_next"))
        bios.push_back(bio);
    }
  }
  return bios;
}

std::vector<Limits::Queue> Limits::queues_of(Address disk) const {
  std::vector<Queue> queues;
  const Address requests = structs_.read(disk, "gendisk", "queue"),
                own = structs_.read(requests, "request_queue", "td");
  const auto lists = structs_.types.member("throtl_grp", "service_queue.queued");
  if (own == 0 || !lists) return queues;
  for (const Address group : machine_.list(requests + structs_.types.offset_of("request_queue", "blkg_list"),
                                           "blkcg_gq", "q_node")) {
    for (const Address throttle : policy_data_of(group)) {
      if (structs_.read(throttle, "throtl_grp", "td") != own) continue;
      for (const Direction direction : {reads, writes}) {
        const Address head = throttle + lists->offset + structs_.types.size_of(lists->type) / 2 * direction;
        Queue queue{throttle, direction, bios_queued_at(head)};
        if (!queue.bios.empty()) queues.push_back(std::move(queue));
      }
    }
  }
  return queues;
}

/// io.cost shares a disk out by weight, so it is the cgroup's own weight that limits it.
Limit Limits::io_cost(Address own) {
  constexpr unsigned weight_of_one = 1 << 16;
  for (const Address data : policy_data_in(own)) {
    // Each such group has a wait queue, and a timer that only runs while it is throttled.
    const Address timer = structs_.read(data, "ioc_gq", "waitq_timer.function");
    if (machine_.functions().name_at(timer) != "iocg_waitq_timer_fn") continue;
    const Address active = structs_.read(data, "ioc_gq", "active_list.next");
    if (structs_.container_of(active, "ioc_gq", "active_list") == data) continue;
    return limit_on_io(
        data, "io.cost",
        formatted("weight={}", structs_.read<unsigned>(data, "ioc_gq", "weight") / weight_of_one));
  }
  return {};
}

/// io.latency throttles the siblings of a cgroup that misses its target, and their parent notes which that
/// is.
Limit Limits::io_latency(Address own) {
  for (const Address data : policy_data_in(own)) {
    Address group = structs_.read(data, "blkg_policy_data", "blkg");
    for (int depth = 0; depth < deepest_cgroup && group != 0; ++depth) {
      group = structs_.read(group, "blkcg_gq", "parent");
      for (const Address parents : policy_data_of(group)) {
        const Address missed = structs_.read(parents, "iolatency_grp", "child_lat.scale_grp");
        const Address target = structs_.read(missed, "iolatency_grp", "min_lat_nsec");
        if (target != 0 &&
            structs_.read(structs_.read(missed, "blkg_policy_data", "blkg"), "blkcg_gq", "parent") == group)
          return limit_on_io(missed, "io.latency", formatted("target={}", target / ns_in_us));
      }
    }
  }
  return {};
}

Limit Limits::memory(Address group) {
  const std::uint64_t no_limit_in_pages = INT64_MAX / LF_PAGE_SIZE;
  if (group == 0) return {};
  const std::uint64_t high = structs_.read(group, "mem_cgroup", "memory.high"),
                      most = structs_.read(group, "mem_cgroup", "memory.max"),
                      used = structs_.read(group, "mem_cgroup", "memory.usage");
  Limit limit{path_of(structs_.read(group, "mem_cgroup", "css.cgroup"))};
  // With both, it is the one that the cgroup's use is nearer to. With neither, someone asked for reclaim.
  const bool is_high = high < most && used < high + (most - high) / 2;
  if (const std::uint64_t pages = is_high ? high : most; pages < no_limit_in_pages) {
    limit.file = is_high ? "memory.high" : "memory.max";
    limit.value = std::to_string(pages * LF_PAGE_SIZE);
  }
  return limit;
}

/// The kernel sets the length of the sleep by the cgroup that is furthest over.
Limit Limits::memory_high(Address own) {
  Address furthest = 0;
  double max_use = 0.5;  // It may have been brought under its limit since, but not by much.
  Address group = state_in(own, "memory");
  for (int depth = 0; depth < deepest_cgroup && group != 0; ++depth) {
    const double use = 1.0 * structs_.read(group, "mem_cgroup", "memory.usage") /
                       std::max<Address>(structs_.read(group, "mem_cgroup", "memory.high"), 1);
    if (use > max_use) std::tie(furthest, max_use) = std::pair(group, use);
    group = structs_.read(group, "mem_cgroup", "css.parent");
  }
  return memory(furthest);
}

}  // namespace lockfilter::kernel
