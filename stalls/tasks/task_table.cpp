#include "stalls/tasks/task_table.hpp"

namespace lockfilter::stalls::snapshot {

TaskTable::TaskTable(const LiveMachine& live, const KernelReader& loaded, KernelFacts& facts,
                     kernel::ObjectNames& object_names, Delay given, EarlierSnapshot before, const Pass& pass)
    : machine(live),
      kernel_reader(loaded),
      kernel(facts),
      names(object_names),
      structs{live.kernel().types(), live.memory()},
      delay(given),
      retries(live, loaded),
      tasks(given == Delay::none ? loaded.tasks_of(pass) : retries.tasks_with_attempts()),
      taken_at(loaded.now()),
      earlier(std::move(before)),
      meanwhile_(pass.meanwhile),
      stacks_(facts) {
  for (const lf_task_view& task : tasks) by_address_[task.task] = &task;
  for_next_snapshot.taken_at = taken_at;
}

const lf_task_view* TaskTable::task_at(Address task) {
  const auto [known, is_new] = by_address_.try_emplace(task);
  if (!is_new) return known->second;
  const Address signal = structs.read(task, "task_struct", "signal");
  if (signal != 0 &&
      structs.read(structs.read(task, "task_struct", "group_leader"), "task_struct", "signal") == signal)
    known->second = &unvisited_.emplace_back(kernel_reader.task_at(task));
  return known->second;
}

std::vector<__u64> TaskTable::words_of(const lf_task_view& task) const {
  meanwhile_();
  return words_between(structs.memory, task.stack_start, task.stack_end);
}

Address TaskTable::worker_of(const lf_task_view& task) const {
  const Address worker =
      task.mm == 0 ? structs.read(structs.read(task.task, "task_struct", "worker_private"), "kthread", "data")
                   : 0;
  return structs.read(worker, "worker", "task") == task.task ? worker : 0;
}

std::vector<__u64> words_between(const kallsyms::Memory& memory, Address start, Address end) {
  constexpr std::size_t largest_stack = 64 << 10;
  const std::size_t size = end - start;
  std::vector<__u64> words(size <= largest_stack ? size / sizeof(__u64) : 0);
  if (!memory.read(start, {reinterpret_cast<std::uint8_t*>(words.data()), words.size() * sizeof(__u64)}))
    words.clear();
  return words;
}

bool mentions(const kallsyms::Functions& functions, std::span<const __u64> words, std::string_view prefix) {
  return std::ranges::any_of(words, [&](Address word) {
    return lf_may_be_static_address(lf_code_address(word)) && functions.name_at(word).starts_with(prefix);
  });
}

const Activity& TaskTable::activity_of(const lf_task_view& task) {
  // The stack of one that runs changes under the unwinder.
  lf_frames frames = task.stack;
  if (task.state == LF_RUNNING) frames.depth = 0;
  const auto [known, is_new] = activities_.try_emplace({stacks_.intern(frames), task.state});
  if (is_new) known->second = explain(static_cast<State>(task.state), known->first.first, kernel);
  return known->second;
}

Activity TaskTable::with_user_stack(const lf_task_view& task) {
  Activity activity = activity_of(task);
  if (activity.stack.empty()) activity.operation = report::operation_of(task.stack.activity, {});
  const std::uint32_t stack = kernel.unwind(kernel_reader.user_context(task), nullptr);
  activity.user_stack = kernel.user_stack(stack);
  activity.user_function = kernel.user_function(stack);
  return activity;
}

const std::map<Address, Tasks>& TaskTable::by_files() {
  if (!by_files_.empty()) return by_files_;
  for (const lf_task_view& task : tasks) {
    if (task.mm != 0) by_files_[structs.read(task.task, "task_struct", "files")].push_back(&task);
  }
  return by_files_;
}

std::vector<Address> open_files(const StructReader& structs, Address files) {
  constexpr std::uint32_t max_descriptors = 1 << 20;
  const Address table = structs.read(files, "files_struct", "fdt");
  std::vector<Address> open(
      std::min(structs.read<std::uint32_t>(table, "fdtable", "max_fds"), max_descriptors));
  if (!structs.memory.read(structs.read(table, "fdtable", "fd"),
                           {reinterpret_cast<std::uint8_t*>(open.data()), open.size() * sizeof(Address)}))
    return {};
  std::erase(open, 0);
  return open;
}

Tasks TaskTable::tasks_with(const std::function<bool(Address file)>& is_wanted) {
  Tasks found;
  for (const auto& [files, sharers] : by_files()) {
    if (std::ranges::any_of(open_files(structs, files), is_wanted))
      found.insert(found.end(), sharers.begin(), sharers.end());
  }
  return found;
}

std::optional<StructReader> TaskTable::structs_of(const std::string& module,
                                                  std::string_view some_struct) const {
  const kallsyms::Types* types =
      structs.types.find_struct(some_struct) ? &structs.types : machine.module_types(module);
  return types ? std::optional(StructReader{*types, structs.memory}) : std::nullopt;
}

std::optional<StructReader> TaskTable::structs_for(const kernel::Reader& reader) {
  const auto [known, is_new] = readers_.try_emplace(&reader);
  if (!is_new) return known->second;
  const kallsyms::Types* types = types_for(reader, machine);
  if (const auto lack =
          types ? lack_of(reader, *types) : formatted("the module {} has no BTF", reader.module)) {
    warnings.push_back(warning_about(reader, *lack));
  } else {
    known->second.emplace(StructReader{*types, structs.memory});
  }
  return known->second;
}

std::string_view TaskTable::function_starting_at(Address address) const {
  const auto function = lf_may_be_static_address(address) ? kernel.functions().find(address) : std::nullopt;
  return function && function->address == address ? function->name : "";
}

}  // namespace lockfilter::stalls::snapshot
