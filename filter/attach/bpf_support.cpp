#include "filter/attach/bpf_support.hpp"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <sys/mman.h>

#include <array>
#include <cstdlib>
#include <numeric>
#include <span>

#include "arch/addresses.h"
#include "base/errors.hpp"
#include "base/file.hpp"
#include "base/privilege.hpp"
#include "filter/attach/relocation_types.hpp"

namespace lockfilter {
namespace {

/// Lockdown withholds the helper that reads kernel memory. This tells even if securityfs is not mounted.
bool is_reading_withheld() {
  const std::array<bpf_insn, 7> read_a_word{{
      {BPF_ALU64 | BPF_MOV | BPF_X, BPF_REG_1, BPF_REG_10},
      {.code = BPF_ALU64 | BPF_ADD, .dst_reg = BPF_REG_1, .imm = -8},
      {.code = BPF_ALU64 | BPF_MOV, .dst_reg = BPF_REG_2, .imm = 8},
      {BPF_ALU64 | BPF_MOV, BPF_REG_3},
      {.code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_probe_read_kernel},
      {BPF_ALU64 | BPF_MOV, BPF_REG_0},
      {BPF_JMP | BPF_EXIT},
  }};
  const auto loads = [](std::span<const bpf_insn> code) {
    return Fd{bpf_prog_load(BPF_PROG_TYPE_RAW_TRACEPOINT, nullptr, "GPL", code.data(), code.size(), nullptr)};
  };
  return loads(std::span(read_a_word).last(2)) && !loads(read_a_word);
}

/// libbpf, up to 1.5 at least, takes a trial load that lacks a descriptor for a feature that the kernel
/// lacks, and remembers that.
void check_descriptors(const bpf_object* object, std::string_view what) {
  constexpr std::size_t for_trials = 4;
  std::size_t needed = for_trials;
  for (const bpf_map* map = nullptr; (map = bpf_object__next_map(object, map)) != nullptr;) ++needed;
  for (bpf_program* program = nullptr; (program = bpf_object__next_program(object, program)) != nullptr;)
    needed += bpf_program__autoload(program) ? 1 : 0;
  std::vector<Fd> spare(needed);
  for (Fd& fd : spare) {
    fd.reset(::open("/", O_PATH | O_CLOEXEC));
    if (!fd && errno == EMFILE) throw errno_error("cannot load {}", what);
  }
}

/// Only CAP_SYS_ADMIN may list the modules' BTF, which we never need. libbpf 1.1 tries once for each object,
/// at the first name that the kernel lacks, and fails whatever it was doing. So give it something to
/// fail. 1.5 goes on without them.
void skip_module_types(const bpf_object* object) {
  if (has_capability(CAP_SYS_ADMIN) || libbpf_minor_version() >= 5) return;
  bpf_program__set_attach_target(bpf_object__next_program(object, nullptr), 0, "no such function");
}

}  // namespace

void LinkDeleter::operator()(bpf_link* link) const { bpf_link__destroy(link); }

Error load_error(int code, std::string_view what) {
  const std::string action = formatted("cannot load {}", what);
  if (code == EMFILE || code == ENOMEM) return system_error(code, action);
  std::vector<std::string_view> missing;
  if (!has_capability(CAP_SYS_ADMIN)) {
    if (!has_capability(CAP_BPF)) missing.emplace_back("CAP_BPF");
    if (!has_capability(CAP_PERFMON)) missing.emplace_back("CAP_PERFMON");
  }
  if (!missing.empty()) {
    return {ErrorKind::privilege, formatted("{} without {}", action, join(missing, " and ")),
            std::string(usual_privileges)};
  }
  if (code == ENOSYS)
    return {ErrorKind::unsupported, action + ": this kernel has no BPF", "it needs CONFIG_BPF_SYSCALL"};
  if (is_locked_down() || is_reading_withheld()) return lockdown_error(action);
  if (code == EPERM) return system_error(code, action, std::string(forbidden_by_policy));
  if (::access("/sys/kernel/btf/vmlinux", F_OK) != 0) {
    return {ErrorKind::unsupported, action + ": this kernel has no BTF",
            "it needs CONFIG_DEBUG_INFO_BTF, and /sys mounted"};
  }
  return {ErrorKind::unsupported, system_error(code, action).what(),
          "lockfilter needs Linux 6.1 or later; -v shows the verifier's log"};
}

Fd open_object(const OpenObject& open, const kallsyms::Types* types, std::string_view what) {
  Fd file{types ? ::memfd_create("lockfilter-btf", MFD_CLOEXEC) : -1};
  const std::string path = formatted("/proc/self/fd/{}", file.get());
  bpf_object_open_opts options{.sz = sizeof options};
  // /proc may be that of a PID namespace which we are not in.
  if (::access(path.c_str(), R_OK) == 0) options.btf_custom_path = path.c_str();
  bpf_object* object = open(&options);
  if (object == nullptr) throw load_error(errno, what);
  set_constants(object, LF_ADDRESS_SPACE_SECTION, lf_kernels_address_space());
  if (options.btf_custom_path != nullptr)
    write_all(file.get(), relocation_types(*types, bpf_object__btf(object)), "the kernel's types");
  return file;
}

unsigned possible_cpus() { return std::max(libbpf_num_possible_cpus(), 1); }

Fd create_map(bpf_map_type type, const char* name, std::size_t value_size, std::size_t entries,
              unsigned flags) {
  bpf_map_create_opts options{.sz = sizeof options};
  options.map_flags = flags;
  Fd map{bpf_map_create(type, name, sizeof(__u32), value_size, std::max<std::size_t>(entries, 1), &options)};
  if (!map) throw load_error(errno, "the filter");
  return map;
}

void store_bytes(int map_fd, std::uint32_t key, const void* value) {
  if (bpf_map_update_elem(map_fd, &key, value, BPF_ANY) != 0) throw errno_error("cannot fill a BPF map");
}

void set_constant_bytes(bpf_object* object, const char* section, const void* bytes, std::size_t size) {
  bpf_map* map = bpf_object__find_map_by_name(object, section);
  if (map != nullptr && bpf_map__set_initial_value(map, bytes, size) != 0)
    throw errno_error("cannot set {}", section);
}

void share_maps(bpf_object* object, std::initializer_list<std::pair<const char*, const Fd&>> maps) {
  for (const auto& [name, fd] : maps) {
    bpf_map* map = bpf_object__find_map_by_name(object, name);
    if (map != nullptr && bpf_map__reuse_fd(map, fd.get()) != 0)
      throw errno_error("cannot share the map {}", name);
  }
}

void clear_arrays(const bpf_object* object) {
  for (const bpf_map* map = nullptr; (map = bpf_object__next_map(object, map)) != nullptr;) {
    if (bpf_map__type(map) != BPF_MAP_TYPE_ARRAY || (bpf_map__map_flags(map) & BPF_F_RDONLY_PROG) != 0)
      continue;
    __u32 count = bpf_map__max_entries(map);
    std::vector<__u32> keys(count);
    std::iota(keys.begin(), keys.end(), 0);
    // Pages that are only read take no memory.
    const std::unique_ptr<void, decltype(&std::free)> zeros{std::calloc(count, bpf_map__value_size(map)),
                                                            std::free};
    if (bpf_map_update_batch(bpf_map__fd(map), keys.data(), zeros.get(), &count, nullptr) != 0)
      throw errno_error("cannot clear the map {}", bpf_map__name(map));
  }
}

LinkPtr attach_hook(const bpf_program* program) {
  LinkPtr link{bpf_program__attach(program)};
  if (!link) throw errno_error("cannot attach to {}", bpf_program__section_name(program));
  return link;
}

void prepare_to_load(const bpf_object* object, std::string_view what) {
  check_descriptors(object, what);
  skip_module_types(object);
}

std::optional<std::uint32_t> run_by_hand(const bpf_program* program,
                                         std::initializer_list<std::uint64_t> arguments,
                                         std::optional<unsigned> cpu) {
  bpf_test_run_opts run{.sz = sizeof run};
  run.ctx_in = arguments.size() > 0 ? arguments.begin() : nullptr;
  run.ctx_size_in = arguments.size() * sizeof(std::uint64_t);
  run.flags = cpu ? BPF_F_TEST_RUN_ON_CPU : 0;
  run.cpu = cpu.value_or(0);
  if (bpf_prog_test_run_opts(bpf_program__fd(program), &run) != 0) return std::nullopt;
  return run.retval;
}

void run_iterator(const bpf_program* program, const std::function<void(std::string_view)>& take) {
  const LinkPtr link{bpf_program__attach(program)};
  const Fd scan{link ? bpf_iter_create(bpf_link__fd(link.get())) : -1};
  if (!scan) throw errno_error("cannot scan the tasks");
  std::array<char, 1 << 15> chunk;
  while (const ssize_t count = TEMP_FAILURE_RETRY(::read(scan.get(), chunk.data(), chunk.size()))) {
    if (count < 0 && errno != EAGAIN) throw errno_error("cannot scan the tasks");
    if (count > 0 && take) take({chunk.data(), static_cast<std::size_t>(count)});
  }
}

std::uint64_t recursion_misses(const bpf_program* program) {
  return recursion_misses(bpf_program__fd(program));
}

std::uint64_t recursion_misses(int program_fd) {
  bpf_prog_info info{};
  __u32 size = sizeof info;
  return bpf_obj_get_info_by_fd(program_fd, &info, &size) == 0 ? info.recursion_misses : 0;
}

}  // namespace lockfilter
