#include "stalls/sample/recording.hpp"

#include <set>

#include "profile/record/kernel_frames.hpp"

namespace lockfilter::stalls::sample {

void save_recording(perfdata::Destination destination, std::vector<std::string> command_line,
                    const Report& findings, const UserStacks& user_stacks) {
  perfdata::Writer writer(std::move(destination),
                          {{{"waiting-caused", true}}, true, std::move(command_line)});
  record::KernelFrames kernel_frames;
  kernel_frames.introduce_kernel(writer);
  std::set<std::uint64_t> cgroups;
  std::map<std::uint32_t, const std::vector<perfdata::Mmap>*> maps_written;
  std::uint64_t time = 0;

  const auto write = [&](const LockBlame& lock, const Holder& holder) {
    if (holder.blamed_ns == 0) return;
    std::vector<std::uint64_t> callchain{PERF_CONTEXT_KERNEL};
    for (const Frame& frame : holder.stack) callchain.push_back(frame.address);
    const Task& task = holder.task;
    if (const UserStacks::Addresses* user = user_stacks.addresses_of(holder.user_stack)) {
      callchain.push_back(PERF_CONTEXT_USER);
      callchain.insert(callchain.end(), user->callchain.begin(), user->callchain.end());
      if (std::exchange(maps_written[task.pid], user->maps.get()) != user->maps.get()) {
        for (perfdata::Mmap mmap : *user->maps) {
          mmap.pid = static_cast<std::int32_t>(task.pid);
          writer.write(mmap);
        }
      }
    }
    const std::string name = lock.lock.text();
    const perfdata::Sample sample{.pid = static_cast<std::int32_t>(task.pid),
                                  .tid = static_cast<std::int32_t>(task.tid),
                                  .time = ++time,
                                  .period = holder.blamed_ns,
                                  .ip = holder.stack.empty() ? 0 : holder.stack.front().address,
                                  .cgroup = task.cgroup_id,
                                  .in_kernel = true,
                                  .callchain = callchain,
                                  .hold = {name, lock.lock.id.address, holder.state, holder.words}};
    writer.write(perfdata::Comm{sample.pid, sample.tid, task.comm});
    if (!task.cgroup.empty() && cgroups.insert(task.cgroup_id).second)
      writer.write(perfdata::Cgroup{task.cgroup_id, task.cgroup});
    kernel_frames.introduce(sample, writer);
    writer.write(sample);
  };
  for (const LockBlame& lock : findings.locks) {
    for (const Holder& holder : lock.holders) write(lock, holder);
    write(lock, {{.task = {.comm = "(handoff)"}}, lock.handoff_ns});
    write(lock, {{.task = {.comm = "(unknown)"}}, lock.unknown_ns});
  }
  for (const std::string& warning : findings.warnings)
    writer.write(perfdata::Note{perfdata::note::warning, warning});
  writer.write(perfdata::Note{perfdata::note::duration, std::to_string(findings.duration_ns)});
  writer.finish();
}

}  // namespace lockfilter::stalls::sample
