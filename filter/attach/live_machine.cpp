#include "filter/attach/live_machine.hpp"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "arch/kernel.hpp"
#include "base/errors.hpp"
#include "base/file.hpp"
#include "base/helper_thread.hpp"
#include "base/ownership.hpp"
#include "base/process.hpp"
#include "filter/attach/process_variables.hpp"
#include "filter/compile/internals.hpp"
#include "kallsyms/build_id.hpp"
#include "kallsyms/symbol_file.hpp"

namespace lockfilter {
namespace {

using kallsyms::SymbolTable;

std::vector<std::string_view> features_turned_off() {
  const char* features = ::secure_getenv("LOCKFILTER_WITHOUT");
  return split(features != nullptr ? features : "", ',');
}

bool turned_off(std::string_view feature) { return std::ranges::count(features_turned_off(), feature) > 0; }

std::uint64_t inode_of(const std::string& path) {
  struct stat status {};
  return ::stat(path.c_str(), &status) == 0 ? status.st_ino : 0;
}

kallsyms::Types read_running_types() {
  const std::string path = "/sys/kernel/btf/vmlinux";
  const std::string bytes = ::access(path.c_str(), F_OK) == 0 ? read_file(path) : "";
  if (bytes.empty()) {
    throw unsupported_error("this kernel has no BTF", "it needs CONFIG_DEBUG_INFO_BTF, and /sys mounted");
  }
  kallsyms::Types types(bytes, path);
  for (const std::string_view member : features_turned_off()) types.hide_member(std::string(member));
  return types;
}

/// Nothing if there is no such file.
std::optional<SymbolTable> try_symbol_file(const SymbolTable& booted, const std::string& path,
                                           std::string_view build_id) {
  struct stat file {};
  if (::stat(path.c_str(), &file) != 0) return std::nullopt;
  if (is_stranger_to_root(file.st_uid)) {
    throw usage_error(
        formatted("{} belongs to user {}; to trust it, give it with --system-map", path, file.st_uid));
  }
  return kallsyms::add_variables(booted, path, build_id);
}

/// The errno value from loading an empty fentry program, which is never attached.
int try_loading_hook(kallsyms::Types::Id function) {
  const std::array<bpf_insn, 2> nothing{{{BPF_ALU64 | BPF_MOV | BPF_K}, {BPF_JMP | BPF_EXIT}}};
  bpf_prog_load_opts options{.sz = sizeof options};
  options.expected_attach_type = BPF_TRACE_FENTRY;
  options.attach_btf_id = function;
  const Fd program{bpf_prog_load(BPF_PROG_TYPE_TRACING, "lf_trial", "Dual MIT/GPL", nothing.data(),
                                 nothing.size(), &options)};
  return program ? 0 : errno;
}

}  // namespace

Kernel Kernel::running(const std::string& system_map) { return Kernel(LiveMachine::open(system_map)); }

std::shared_ptr<const LiveMachine> LiveMachine::open(const std::string& system_map) {
  auto machine = std::make_shared<LiveMachine>(system_map);
  if (!system_map.empty()) machine->kernel().symbols();  // A wrong file is an error, needed or not.
  return machine;
}

LiveMachine::LiveMachine(std::string system_map)
    : Machine({[this] { return read_symbols(); }, read_running_types,
               [this] {
                 if (turned_off("code")) throw unsupported_error("LOCKFILTER_WITHOUT turns reading code off");
                 memory();
                 return memory_;
               }}),
      system_map_(std::move(system_map)) {}

const LiveMachine& LiveMachine::from(const Machine& machine) {
  if (const auto* live = dynamic_cast<const LiveMachine*>(&machine)) return *live;
  throw usage_error("the program was compiled for another kernel or boot",
                    "compile it for Kernel::running()");
}

void LiveMachine::start_reading_symbols() const {
  if (!has_read_symbols_ && !booted_symbols_.valid())
    booted_symbols_ = std::async(std::launch::async, SymbolTable::running);
}

void LiveMachine::start_rereading_symbols() const {
  if (!booted_symbols_.valid()) booted_symbols_ = std::async(std::launch::async, SymbolTable::running);
}

bool LiveMachine::has_new_symbols() const { return booted_symbols_.valid() && is_ready(booted_symbols_); }

void LiveMachine::use_new_symbols() const {
  functions_.reset();
  module_types_.clear();
  kernel().forget_symbols();
  functions();
}

const kallsyms::Functions& LiveMachine::functions() const {
  // They live as long as we do, so the pointer owns nothing.
  if (!functions_)
    functions_.emplace(std::shared_ptr<const SymbolTable>(std::shared_ptr<void>(), kernel().try_symbols()));
  return *functions_;
}

SymbolTable LiveMachine::read_symbols() const {
  has_read_symbols_ = true;
  SymbolTable booted = booted_symbols_.valid() ? booted_symbols_.get() : SymbolTable::running();
  // Hidden addresses are a policy, which no file may get around.
  if (booted.addresses_hidden()) return booted;
  if (turned_off("variables")) booted = booted.functions_only();
  if (system_map_.empty() && booted.lists_variables()) return booted;

  const std::string build_id = kallsyms::running_build_id();
  if (!system_map_.empty()) return kallsyms::add_variables(booted, system_map_, build_id);
  const auto functions = std::make_shared<const SymbolTable>(std::move(booted));
  std::vector<std::string> refusals;
  HelperThread helper;
  for (const std::string& path : kallsyms::usual_symbol_files(kernel_names().release)) {
    try {
      auto answer = helper.try_call(
          [functions, path, build_id] { return try_symbol_file(*functions, path, build_id); });
      if (!answer) refusals.push_back(path + " was passed over, since its file system does not answer");
      if (answer && *answer) return std::move(**answer);
    } catch (const Error& error) {
      refusals.emplace_back(error.what());
    }
  }
  warnings_.insert(warnings_.end(), refusals.begin(), refusals.end());
  return *functions;
}

const LiveMemory& LiveMachine::memory() const {
  if (!memory_) memory_ = LiveMemory::open();
  return *memory_;
}

const UserMemory& LiveMachine::user_memory() const {
  if (!user_memory_) user_memory_ = std::make_shared<UserMemory>(*this);
  return *user_memory_;
}

const LiveMemory* LiveMachine::try_memory() const {
  try {
    return &memory();
  } catch (const Error&) {
    return nullptr;
  }
}

bool LiveMachine::queues_spinlock_waiters() const {
  const kallsyms::Symbol* key =
      kernel().try_symbols() ? kernel().symbols().unique("virt_spin_lock_key") : nullptr;
  if (key && try_memory()) return memory().value_at<int>(key->address) == 0;
  return !arch::may_not_queue_spinners();
}

std::optional<bool> LiveMachine::is_fast_srcu(Address lock) const {
  constexpr unsigned fast_flavors = 0x4 | 0x8;
  const auto flavor = kernel().types().member("srcu_struct", "srcu_reader_flavor");  // In 7.3, not in 6.18.
  const auto value =
      flavor && try_memory() ? memory().value_at<std::uint8_t>(lock + flavor->offset) : std::nullopt;
  return value ? std::optional((*value & fast_flavors) != 0) : std::nullopt;
}

std::optional<std::string> LiveMachine::hook_refusal() const {
  if (turned_off("hooks")) return "LOCKFILTER_WITHOUT turns them off";
  if (hook_refusal_) return *hook_refusal_;
  auto& refusal = hook_refusal_.emplace();
  try {
    memory();
  } catch (const Error& error) {
    warnings_.push_back(
        formatted("whether this kernel allows function hooks is not known: {}", error.what()));
    return refusal;
  }
  if (const int code = try_loading_hook(kernel().types().find_function("mutex_unlock").value_or(0))) {
    refusal = system_error(code, "this kernel refuses fentry programs").what();
  } else if (!kernel().types().find_function("register_ftrace_direct")) {
    // As on arm64 before 6.4. Trying to attach one could wait for a lock that is stuck.
    refusal = "this kernel loads fentry programs, but lacks the direct calls of ftrace that attach them";
  }
  return refusal;
}

bool LiveMachine::is_preemptible() const {
  if (std::string_view(kernel_names().version).find("PREEMPT") == std::string_view::npos) return false;
  if (kernel().is_realtime()) return true;
  if (const auto modes = try_read_file("/sys/kernel/debug/sched/preempt")) {
    return modes->find("(none)") == std::string::npos && modes->find("(voluntary)") == std::string::npos;
  }
  constexpr int voluntary = 1;
  const auto* mode = kernel().try_symbols() ? kernel().symbols().unique("preempt_dynamic_mode") : nullptr;
  return mode == nullptr || memory().value_at<int>(mode->address).value_or(INT32_MAX) > voluntary;
}

lf_pid_namespace LiveMachine::pid_namespace() const {
  constexpr std::uint64_t initial_namespace_inode = 0xeffffffc;
  if (inode_of("/proc/self/ns/pid") == initial_namespace_inode) return {};
  const Address pid = read(memory().current_task(), "task_struct", "thread_pid");
  const auto level = read<unsigned>(pid, "pid", "level");
  const kallsyms::Types& types = kernel().types();
  const Address number =
      pid + types.offset_of("pid", "numbers") + level * types.size_of(*types.find_struct("upid"));
  return {read(number, "upid", "ns"), level};
}

bool LiveMachine::is_still_loaded(const Module& module) const {
  const Address node = memory().word_at(module.node_pointer);
  return module.node_pointer == 0 || memory().value_at<std::uint64_t>(
                                         node + kernel().types().offset_of("kernfs_node", "id")) == module.id;
}

Machine::Module LiveMachine::module(const std::string& name) const {
  for (const kallsyms::Symbol* symbol : kernel().symbols().named("__this_module")) {
    if (symbol->module != name) continue;
    return {symbol->address + kernel().types().offset_of("module", "mkobj.kobj.sd"),
            inode_of("/sys/module/" + name)};
  }
  return {};
}

Fd LiveMachine::pin_mm(int pid) {
  // Of the files that hold on to an mm, this one takes the least privilege.
  const std::string path = live_folder(proc_folder(open_process(pid))) + "/auxv";
  Fd file{::open(path.c_str(), O_RDONLY | O_CLOEXEC)};
  if (!file && errno != ESRCH) {
    throw system_error(errno, formatted("cannot inspect process {}", pid),
                       "another user's takes CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH");
  }
  return file;
}

Address LiveMachine::mm_of(int pid) const {
  const Fd pin = pin_mm(pid);
  const Address mm = pin ? object_behind(pin.get()) : 0;
  if (mm == 0) {
    throw usage_error(formatted("process {} has no address space", pid),
                      "it is a kernel thread, or has ended");
  }
  return mm;
}

Machine::Pinned LiveMachine::pid_of(int pid) const {
  mm_of(pid);  // For its errors.
  Pinned folder = inode(proc_folder(open_process(pid)), {});
  const Address proc_inode = folder.address - kernel().types().offset_of("proc_inode", "vfs_inode");
  return {read(proc_inode, "proc_inode", "pid"), std::move(folder.pin)};
}

Address LiveMachine::object_behind(int fd) const { return read(file_behind(fd), "file", "private_data"); }

Address LiveMachine::file_behind(int fd) const {
  const Address files = read(memory().current_task(), "task_struct", "files");
  const Address table = read(read(files, "files_struct", "fdt"), "fdtable", "fd");
  return memory().word_at(table + fd * sizeof(Address));
}

std::vector<Address> LiveMachine::list(Address head, std::string_view type, std::string_view path) const {
  // We hold no lock, so an entry can go away under us and lead anywhere.
  constexpr std::size_t longest = 1 << 16;
  const Address link_offset = kernel().types().offset_of(type, path);
  std::vector<Address> objects;
  for (auto link = memory().value_at<Address>(head); link && link != head && objects.size() < longest;
       link = memory().value_at<Address>(*link)) {
    objects.push_back(*link - link_offset);
  }
  return objects;
}

Machine::Pinned LiveMachine::inode(const std::string& path, std::span<const __u32> hops) const {
  // With O_PATH, no driver or file server hears of it. Looking up the name can still wait for one.
  auto file = HelperThread().try_call([path] {
    auto opened = std::make_shared<const Fd>(::open(path.c_str(), O_PATH | O_CLOEXEC));
    if (*opened) return opened;
    const Error cause = errno_error("cannot find {}", path);
    throw Error(cause.kind() == ErrorKind::privilege ? cause.kind() : ErrorKind::usage, cause.what(),
                cause.hint());
  });
  if (!file) {
    throw Error(ErrorKind::failure, formatted("cannot find {}: its file system does not answer", path),
                "name the lock by the address that blame --format json gives");
  }
  Address address = read(file_behind((*file)->get()), "file", "f_inode");
  for (const __u32 hop : hops) address = memory().word_at(address + hop);
  return {address, std::move(*file)};
}

Machine::Variable LiveMachine::variable(int pid, const std::string& name) const {
  return ProcessVariables(user_memory()).named(pid, mm_of(pid), name);
}

const kallsyms::Types* LiveMachine::module_types(const std::string& name) const {
  auto known = module_types_.find(name);
  if (known == module_types_.end()) {
    const auto read_types = [base = kernel().types().without_caches(), name] {
      return base.with_module("/sys/kernel/btf/" + name);
    };
    auto answer = HelperThread().try_call(read_types);
    if (answer && !*answer) return nullptr;  // It may be loaded later.
    known = module_types_.emplace(name, std::move(answer).value_or(std::nullopt)).first;
  }
  return known->second ? &*known->second : nullptr;
}

}  // namespace lockfilter
