#include "filter/attach/slab_caches.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/suggest.hpp"
#include "base/text.hpp"
#include "bpf/page_heads.h"

namespace lockfilter {
namespace {

Address address_of(const LiveMachine& machine, std::string_view variable) {
  if (const kallsyms::Symbol* symbol = machine.kernel().symbols().unique(variable)) return symbol->address;
  throw Error(ErrorKind::unsupported,
              concat("slab caches cannot be found without the kernel's variable ", variable),
              "give this kernel's System.map or vmlinux with --system-map");
}

Address compound_info_offset(const LiveMachine& machine) {
  const kallsyms::Types& types = machine.kernel().types();
  return types.offset_of("page", types.member("page", "compound_head") ? "compound_head" : "compound_info");
}

Machine::SlabCache memory_layout(const LiveMachine& machine) {
  const auto value_of = [&](std::string_view name) {
    return machine.memory().value_at<Address>(address_of(machine, name)).value_or(0);
  };
  Machine::SlabCache layout{0, value_of("page_offset_base"), value_of("vmemmap_base")};
  compound_info_offset(machine);
  return layout;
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

}  // namespace

Machine::SlabCache find_slab_cache(const LiveMachine& machine, const std::string& name) {
  Machine::SlabCache found = memory_layout(machine);
  std::map<std::string, Address> caches;
  for (const Address cache : all_caches(machine)) caches.emplace(name_of(machine, cache), cache);

  auto match = caches.find(name);
  if (const std::string link = sysfs_link(name); match == caches.end() && !link.empty()) {
    match = std::ranges::find_if(caches, [&](const auto& cache) { return sysfs_link(cache.first) == link; });
  }
  if (match == caches.end()) {
    std::vector<std::string_view> names;
    names.reserve(caches.size());
    for (const auto& cache : caches) names.push_back(cache.first);
    throw Error(ErrorKind::usage, "there is no slab cache " + name,
                did_you_mean(name, names, "/proc/slabinfo lists them"));
  }
  found.address = match->second;
  if (machine.read<int>(found.address, "kmem_cache", "refcount") > 1) found.merged_as = match->first;
  return found;
}

std::optional<std::string> slab_cache_at(const LiveMachine& machine, Address address) {
  try {
    const Machine::SlabCache layout = memory_layout(machine);
    const kallsyms::Types& types = machine.kernel().types();
    const Address page =
        layout.vmemmap + ((address - layout.direct_map) >> 12) * types.size_of(*types.find_struct("page"));
    const Address info = machine.memory().value_at<Address>(page + compound_info_offset(machine)).value_or(0);
    const Address cache = machine.read(lf_head_page(page, info), "slab", "slab_cache");
    if (std::ranges::count(all_caches(machine), cache) > 0) return name_of(machine, cache);
  } catch (const Error&) {
    return std::nullopt;
  }
  return std::nullopt;
}

}  // namespace lockfilter
