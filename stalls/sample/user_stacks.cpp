#include "stalls/sample/user_stacks.hpp"

#include <filesystem>

#include "arch/user_code.hpp"
#include "base/text.hpp"
#include "base/vectors.hpp"
#include "profile/perfdata/format.hpp"
#include "profile/record/callchains.hpp"
#include "stalls/model/user_waits.hpp"

namespace lockfilter::stalls::sample {
namespace {

constexpr std::size_t max_processes = 4096, max_stacks = 30'000;

std::uint64_t register_in(const lf_user_context& context, std::size_t number) {
  return context.registers[arch::saved_registers[number]];
}

bool is_in_any_of(const report::Frame& frame, std::initializer_list<std::string_view> files) {
  const std::string_view file = std::string_view(frame.file).substr(frame.file.rfind('/') + 1);
  return std::ranges::any_of(files, [&](std::string_view name) { return file.starts_with(name); });
}

bool is_in_glibc(const report::Frame& frame) {
  return is_in_any_of(frame, {"libc.so", "libc-", "libpthread", "ld-linux"});
}

}  // namespace

std::uint32_t UserStacks::number_of(const lf_user_stack& copy) {
  const std::string_view chunks(reinterpret_cast<const char*>(copy.bytes),
                                std::min<std::size_t>(copy.size, sizeof copy.bytes));
  return number_of(
      copy.context,
      chunks.substr(std::min(register_in(copy.context, arch::stack_pointer) % LF_USER_CHUNK, chunks.size())));
}

bool UserStacks::is_current(const lf_user_context& context) const {
  const kallsyms::StructReader structs{machine_.kernel().types(), machine_.memory()};
  const auto of_leader = [&](std::string_view member) {
    return structs.read(context.leader, "task_struct", member);
  };
  // A leader that has exited before its threads has no mm.
  return of_leader("thread_pid") != 0 &&
         of_leader("start_time") + of_leader("self_exec_id") == context.program &&
         (of_leader("mm") == context.mm ||
          structs.read<int>(of_leader("signal"), "signal_struct", "live") > 0);
}

std::string UserStacks::stack_of(const lf_user_context& context) const {
  if (context.pid == 0) return {};
  std::string stack = machine_.user_memory().read(context.mm, register_in(context, arch::stack_pointer),
                                                  sizeof lf_user_stack::bytes);
  return is_current(context) ? stack : "";
}

std::uint32_t UserStacks::number_of(const lf_user_context& context, std::vector<Address>* places) {
  const std::string stack = stack_of(context);
  return stack.empty() ? 0 : number_of(context, stack, places);
}

std::uint32_t UserStacks::number_if_stayed(const lf_user_context& context, std::uint64_t switches,
                                           std::vector<Address>* places) {
  const std::string stack = stack_of(context);
  const kallsyms::StructReader structs{machine_.kernel().types(), machine_.memory()};
  const auto of_task = [&](std::string_view member) {
    return structs.read(context.task, "task_struct", member);
  };
  const bool has_stayed = !stack.empty() && structs.read<char>(context.task, "task_struct", "on_cpu") == 0 &&
                          of_task("nvcsw") + of_task("nivcsw") == switches;
  return has_stayed ? number_of(context, stack, places) : 0;
}

void UserStacks::read_maps_if_stale(const lf_user_context& context) {
  const auto pid = static_cast<std::int32_t>(context.pid);
  const auto forget = [this](std::int32_t process) {
    files_.forget(process);
    symbolizer_.exec(process);
  };
  if (processes_.size() >= max_processes) {
    for (const auto& [process, unused] : std::exchange(processes_, {})) forget(process);
  }

  // Libraries come and go.
  const auto now = std::chrono::steady_clock::now();
  Process& process = processes_[pid];
  if (process.program == context.program && now - process.read_at < std::chrono::seconds{5}) return;
  std::vector<UserMapping> code = machine_.user_memory().code_of(context.mm);
  if (!is_current(context)) code.clear();
  if (!code.empty() || process.program != context.program) {
    forget(pid);
    process.maps = keeps_addresses_ ? std::make_shared<std::vector<perfdata::Mmap>>() : nullptr;
  }
  process.program = context.program;
  process.read_at = now;
  std::error_code unknown;
  const bool is_in_container =
      !std::filesystem::equivalent(formatted("/proc/{}/ns/mnt", pid), "/proc/self/ns/mnt", unknown) &&
      !unknown;
  for (const UserMapping& mapping : code) {
    // The kernel's own records have that name for anonymous memory.
    perfdata::Mmap mmap{pid,
                        mapping.start,
                        mapping.end - mapping.start,
                        mapping.file_offset,
                        mapping.path.empty() ? "//anon" : mapping.path,
                        {},
                        mapping.device_major,
                        mapping.device_minor,
                        mapping.inode};
    files_.map(mmap);
    if (process.maps) process.maps->push_back(mmap);
    if (is_in_container && mmap.path.starts_with('/') && !mmap.path.starts_with("//"))
      mmap.path.insert(0, formatted("/proc/{}/root", pid));
    symbolizer_.add(mmap);
  }
}

std::uint32_t UserStacks::number_of(const lf_user_context& context, std::string_view stack,
                                    std::vector<Address>* places) {
  if (context.pid == 0 || arch::is_32_bit_mode(context.registers[arch::saved_mode_register])) return 0;
  read_maps_if_stale(context);
  const auto pid = static_cast<std::int32_t>(context.pid);
  const record::MappedFiles::Process* process = files_.find(pid);
  if (!process) return 0;

  unwind::Snapshot snapshot{.stack = stack};
  for (std::size_t i = 0; i < snapshot.registers.size(); ++i) snapshot.registers[i] = register_in(context, i);
  std::vector<std::uint64_t> chain;
  const unwind::Stack unwound = unwinder_.unwind(process->code, snapshot);
  record::append_frames(unwound, chain);
  if (places) std::ranges::transform(unwound.frames, std::back_inserter(*places), &unwind::Frame::pc);
  if (unwound.ending != unwind::Ending::complete) chain.push_back(perfdata::truncated_stack_mark);

  report::Stack named;
  symbolizer_.symbolize({.pid = pid, .callchain = chain}, named);
  if (stacks_.size() >= max_stacks && !numbers_.contains(named)) {
    add_once(warnings_, "some user stacks were left out, as there were too many different ones");
    return 0;
  }
  const auto [entry, is_new] = numbers_.try_emplace(std::move(named), stacks_.size() + 1);
  if (is_new) stacks_.push_back(&entry->first);
  if (const auto& maps = processes_[pid].maps; is_new && maps)
    addresses_.try_emplace(frames_of(entry->second), Addresses{std::move(chain), maps});
  return entry->second;
}

const UserStacks::Addresses* UserStacks::addresses_of(const std::vector<std::string>& frames) const {
  const auto found = addresses_.find(frames);
  return found != addresses_.end() ? &found->second : nullptr;
}

std::vector<std::string> UserStacks::frames_of(std::uint32_t number) const {
  if (number == 0) return {};
  return transformed(*stacks_.at(number - 1), &report::Frame::label);
}

std::vector<std::string> UserStacks::frames_in_glibc(std::uint32_t number) const {
  std::vector<std::string> functions;
  if (number == 0) return functions;
  for (const report::Frame* frame : *stacks_.at(number - 1)) {
    if (!is_in_glibc(*frame)) break;
    functions.push_back(frame->function);
  }
  return functions;
}

std::string UserStacks::function_of(std::uint32_t number) const {
  constexpr std::array namespaces{
      "std::", "core::", "__gthread", "<std::", "<core::", "pthread_", "__pthread_", "__lll_", "__futex_"};
  if (number == 0) return {};
  for (const report::Frame* frame : *stacks_.at(number - 1)) {
    if (is_in_glibc(*frame) || is_in_any_of(*frame, {"libstdc++", "libc++", "libstd-", "ld-musl", "[vdso]",
                                                     "libjvm", "python", "libpython"}))
      continue;
    // Code that a runtime has generated has names only in a perf map.
    if (frame->function.starts_with("0x") || frame->function.starts_with('[') ||
        frame->function == "Interpreter")
      continue;
    if (std::ranges::none_of(namespaces, [&](const char* name) { return frame->function.starts_with(name); }))
      return frame->function;
    // The compiler may have inlined a lambda into the library's function that calls it.
    if (const std::string_view lambda = lambda_in(frame->function); !lambda.empty())
      return std::string(lambda);
  }
  return {};
}

std::vector<std::string> UserStacks::warnings() {
  std::vector<std::string> warnings = symbolizer_.warnings();
  for (const auto& more : {files_.finish(), warnings_})
    warnings.insert(warnings.end(), more.begin(), more.end());
  return warnings;
}

}  // namespace lockfilter::stalls::sample
