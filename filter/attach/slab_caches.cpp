#include "filter/attach/slab_caches.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <map>

#include "arch/kernel.hpp"
#include "base/errors.hpp"
#include "base/privilege.hpp"
#include "base/suggest.hpp"
#include "base/vectors.hpp"
#include "bpf/abi/page_heads.h"
#include "filter/attach/user_memory.hpp"

namespace lockfilter {
namespace {

Address address_of(const LiveMachine& machine, std::string_view variable) {
  if (const kallsyms::Symbol* symbol = machine.kernel().symbols().unique(variable)) return symbol->address;
  throw unsupported_error(formatted("slab caches cannot be found without the kernel's variable {}", variable),
                          "give this kernel's System.map or vmlinux with --system-map");
}

Address compound_info_offset(const LiveMachine& machine) {
  const kallsyms::Types& types = machine.kernel().types();
  return types.offset_of("page", types.member("page", "compound_head") ? "compound_head" : "compound_info");
}

std::string name_of(const LiveMachine& machine, Address cache) {
  return machine.memory().text_at(machine.read(cache, "kmem_cache", "name"));
}

std::vector<Address> all_caches(const LiveMachine& machine) {
  return machine.list(address_of(machine, "slab_caches"), "kmem_cache", "list");
}

/// Caches that SLUB has merged are links to one folder.
std::string sysfs_link(const std::string& name) {
  std::array<char, 256> target{};
  const ssize_t length = ::readlink(("/sys/kernel/slab/" + name).c_str(), target.data(), target.size());
  return {target.data(), static_cast<std::size_t>(std::max<ssize_t>(length, 0))};
}

/// For a kernel that has these addresses in no variable. A pipe that is lent a page of ours points to its
/// descriptor, and our page tables lead to the page itself.
Machine::SlabCache measured_layout(const LiveMachine& machine) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw errno_error("cannot make a pipe");
  const Fd reader{ends[0]}, writer{ends[1]};
  const iovec lent{ends.data(), 1};
  if (::vmsplice(writer.get(), &lent, 1, 0) != 1) throw errno_error("cannot lend a page to a pipe");
  const Address buffer = machine.read(machine.object_behind(writer.get()), "pipe_inode_info", "bufs");
  const Address page = machine.read(buffer, "pipe_buffer", "page");
  const UserMemory& memory = machine.user_memory();
  const Address place = memory.place_of(machine.read(machine.memory().current_task(), "task_struct", "mm"),
                                        std::bit_cast<Address>(lent.iov_base));
  if (place == 0 || page == 0)
    throw unsupported_error("the kernel's map of all memory cannot be found", std::string(see_doctor));
  const kallsyms::Types& types = machine.kernel().types();
  const Address frame = (place - memory.direct_map()) >> LF_PAGE_SHIFT;
  return {0, memory.direct_map(), page - frame * types.size_of(*types.find_struct("page"))};
}

Machine::SlabCache find_memory_layout(const LiveMachine& machine) {
  const auto value_of = [&](std::string_view name) {
    return machine.memory().word_at(address_of(machine, name));
  };
  compound_info_offset(machine);
  const auto tends_vmemmap = [](const kallsyms::Symbol& each) {
    return each.is_function && each.name.starts_with("vmemmap_");
  };
  if (std::ranges::none_of(machine.kernel().symbols().all(), tends_vmemmap))
    throw unsupported_error("a page's descriptor cannot be found", "that needs CONFIG_SPARSEMEM_VMEMMAP");
  if (arch::direct_map_base.empty()) return measured_layout(machine);
  return {0, value_of(arch::direct_map_base), value_of(arch::vmemmap_base)};
}

}  // namespace

const Machine::SlabCache& LiveMachine::memory_layout() const {
  if (!memory_layout_) memory_layout_ = find_memory_layout(*this);
  return *memory_layout_;
}

Address LiveMachine::vmemmap() const { return memory_layout().vmemmap; }

Machine::SlabCache LiveMachine::slab_cache(const std::string& name) const {
  Machine::SlabCache found = memory_layout();
  std::map<std::string, Address> caches;
  for (const Address cache : all_caches(*this)) caches.emplace(name_of(*this, cache), cache);

  auto match = caches.find(name);
  if (const std::string link = sysfs_link(name); match == caches.end() && !link.empty()) {
    match = std::ranges::find_if(caches, [&](const auto& cache) { return sysfs_link(cache.first) == link; });
  }
  if (match == caches.end()) {
    const auto names = transformed<std::string_view>(caches, &decltype(caches)::value_type::first);
    throw usage_error("there is no slab cache " + name,
                      did_you_mean(name, names, "/proc/slabinfo lists them"));
  }
  found.address = match->second;
  if (read<int>(found.address, "kmem_cache", "refcount") > 1) found.merged_as = match->first;
  found.first = read<unsigned>(found.address, "kmem_cache", "red_left_pad");
  found.stride = read<unsigned>(found.address, "kmem_cache", "size");
  return found;
}

Slab SlabCaches::slab_at(Address address) try {
  if (is_hidden_) return {};
  if (!layout_) {
    layout_ = machine_.memory_layout();
    for (const Address cache : all_caches(machine_)) names_[cache] = name_of(machine_, cache);
  }
  const kallsyms::Types& types = machine_.kernel().types();
  const LiveMemory& memory = machine_.memory();
  const Address frame = (address - layout_->direct_map) >> LF_PAGE_SHIFT;
  const std::size_t page_size = types.size_of(*types.find_struct("page"));
  const Address page = layout_->vmemmap + frame * page_size;
  const Address head = lf_head_page(page, memory.word_at(page + compound_info_offset(machine_)));
  const Address cache = memory.word_at(head + types.offset_of("slab", "slab_cache"));
  const Address start = layout_->direct_map + ((head - layout_->vmemmap) / page_size << LF_PAGE_SHIFT);
  if (const auto known = names_.find(cache); known != names_.end()) return {known->second, cache, start};
  // The word is a cache that is newer than our list only if it is linked as one.
  const Address link = cache + types.offset_of("kmem_cache", "list");
  const bool is_cache = lf_is_kernel_address(cache) &&
                        memory.word_at(memory.word_at(link) + sizeof link) == link &&
                        memory.word_at(link) != link && std::ranges::count(all_caches(machine_), cache) > 0;
  return is_cache ? Slab{names_[cache] = name_of(machine_, cache), cache, start} : Slab{};
} catch (const Error&) {
  is_hidden_ = !layout_;
  return {};
}

}  // namespace lockfilter
