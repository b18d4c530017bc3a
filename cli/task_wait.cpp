#include "cli/task_wait.hpp"

#include <algorithm>
#include <span>

#include "base/file.hpp"
#include "base/process.hpp"
#include "base/text.hpp"
#include "lockfilter/error.hpp"

namespace lockfilter::cli {
namespace {

/// What our own system calls can wait for, by a part of the name of a function that waits.
constexpr std::pair<std::string_view, std::string_view> awaited_in[] = {
    {"cpus_read_lock", "cpu_hotplug_lock"},
    {"cgroup_can_fork", "cgroup_threadgroup_rwsem"},
    {"cgroup_css_set_fork", "cgroup_threadgroup_rwsem"},
    {"pcpu_alloc", "pcpu_alloc_mutex"},
    {"text_poke", "text_mutex"},
    {"bpf_arch_text", "text_mutex"},
    {"arch_jump_label", "text_mutex"},
    {"arch_static_call", "text_mutex"},
    {"ftrace_arch_code_modify", "text_mutex"},
    {"static_key_", "jump_label_mutex"},
    {"vm_unmap_aliases", "vmap_purge_lock"},
    {"newuname", "uts_sem"},
    {"synchronize_rcu_tasks", "an RCU Tasks grace period"},
    {"synchronize_rcu", "an RCU grace period"},
    {"pipe_write", "the reader of its output"},
    {"wait_for_partner", "a reader of its FIFO"},
    {"request_wait_answer", "a FUSE server"},
    {"mnt_want_write", "a frozen file system"},
    {"vfs_write", "a frozen file system"},
};

/// Innermost first. Without CAP_SYS_ADMIN there is only one.
std::vector<std::string> kernel_frames(const std::string& folder) {
  std::vector<std::string> functions;
  const std::string stack = try_read_file(folder + "/stack").value_or("");
  for (std::string_view line : split(stack, '\n')) {  // "[<0>] vfs_write+0x2b/0x440"
    line.remove_prefix(line.find(' ') + 1);
    functions.emplace_back(line.substr(0, line.find_first_of("+.")));
  }
  const std::string innermost = try_read_file(folder + "/wchan").value_or("0");
  if (functions.empty() && innermost != "0") functions.push_back(innermost);
  return functions;
}

std::string_view awaited_by(std::span<const std::string> functions) {
  for (const std::string& function : functions) {
    for (const auto& [part, awaited] : awaited_in) {
      // Every write passes through vfs_write, but only a freeze stops it right there.
      if (part == "vfs_write" && functions.front() != "percpu_rwsem_wait") continue;
      if (function.find(part) != std::string::npos) return awaited;
    }
  }
  return {};
}

}  // namespace

TaskWait TaskWatch::check(int proc_number) try {
  const std::string folder = formatted("/proc/{}", proc_number);
  const std::string state = status_value(folder, "State").value_or("");
  const std::string switches = status_value(folder, "voluntary_ctxt_switches").value_or("");
  const bool is_asleep = state.starts_with('S') || state.starts_with('D');
  const auto now = std::chrono::steady_clock::now();
  if (!is_asleep || switches != switches_) since_ = now;
  switches_ = switches;
  return {now - since_, state.starts_with('S')};
} catch (const Error&) {
  return {};  // There are no descriptors to spare, of which the command complains.
}

std::string describe_wait(int proc_number) {
  constexpr std::size_t max_frames = 4;
  std::vector<std::string> functions = kernel_frames(formatted("/proc/{}", proc_number));
  if (functions.empty()) return "in the kernel";
  functions.resize(std::min(functions.size(), max_frames));
  const std::string_view awaited = awaited_by(functions);
  return formatted("{}in {}", awaited.empty() ? "" : formatted("for {}, it seems, ", awaited),
                   join(functions, " < "));
}

}  // namespace lockfilter::cli
