#include "filter/attach/user_memory.hpp"

#include <linux/magic.h>

#include <array>
#include <bit>

#include "arch/page_tables.h"
#include "base/text.hpp"
#include "bpf/abi/lock_words.h"

namespace lockfilter {
namespace {

constexpr std::size_t max_areas = 1 << 20;

}  // namespace

UserMemory::UserMemory(const LiveMachine& machine)
    : structs_{machine.kernel().types(), machine.memory()},
      paths_(machine),
      direct_map_(find_direct_map(structs_.read(machine.memory().current_task(), "task_struct", "mm"))) {}

/// Not every kernel lists the variable that holds it. But our own page tables lie in it, and only its true
/// start leads through them to our own bytes.
Address UserMemory::find_direct_map(Address own_mm) const {
  constexpr Address max_memory = Address{1} << 46;
  const std::string known = hex(own_mm) + " is the mm that has this text";
  const Address top = structs_.read(own_mm, "mm_struct", "pgd");
  for (Address start = top / LF_DIRECT_MAP_ALIGNMENT * LF_DIRECT_MAP_ALIGNMENT;
       lf_is_kernel_address(start) && top - start < max_memory; start -= LF_DIRECT_MAP_ALIGNMENT) {
    if (read_through(start, own_mm, std::bit_cast<Address>(known.data()), known.size()) == known)
      return start;
  }
  return 0;
}

std::string UserMemory::read(Address mm, Address address, std::size_t size) const {
  return can_read() ? read_through(direct_map_, mm, address, size) : "";
}

std::vector<Address> UserMemory::words(Address mm, Address address, std::size_t count) const {
  const std::string bytes = read(mm, address, count * sizeof(Address));
  std::vector<Address> words(bytes.size() / sizeof(Address));
  bytes.copy(reinterpret_cast<char*>(words.data()), words.size() * sizeof(Address));
  return words;
}

Address UserMemory::word(Address mm, Address address) const {
  const std::vector<Address> one = words(mm, address, 1);
  return one.empty() ? 0 : one.front();
}

Address UserMemory::place_through(Address direct_map, Address top, Address address) const {
  lf_page_walk walk = lf_start_page_walk(top, direct_map, address);
  while (!walk.is_done) lf_continue_page_walk(&walk, structs_.word_at(walk.place));
  return walk.place;
}

Address UserMemory::place_of(Address mm, Address address) const {
  return can_read() ? place_through(direct_map_, structs_.read(mm, "mm_struct", "pgd"), address) : 0;
}

std::string UserMemory::read_through(Address direct_map, Address mm, Address address,
                                     std::size_t size) const {
  const Address top = structs_.read(mm, "mm_struct", "pgd");
  std::string bytes(size, '\0');
  std::size_t done = 0;
  while (done < size) {
    const Address next = address + done;
    const std::size_t part = std::min<std::size_t>(size - done, LF_PAGE_SIZE - next % LF_PAGE_SIZE);
    const auto place = place_through(direct_map, top, next);
    // The page may have gone to another use while it was read.
    if (place == 0 || !structs_.memory.read(place, {reinterpret_cast<std::uint8_t*>(&bytes[done]), part}) ||
        place_through(direct_map, top, next) != place)
      break;
    done += part;
  }
  return bytes.erase(done);
}

/// A node of the maple tree has slots, and for each but its last the highest address that the slot covers.
void UserMemory::add_areas_below(Address entry, Address last, int depth, std::vector<Address>& areas) const {
  enum NodeType { leaf = 1, inner_with_gaps = 3 };
  constexpr int deepest = 8;
  std::array<Address, 32> node{};
  const Address kind = entry >> 3 & 0xf;
  const std::string_view type = kind == inner_with_gaps ? "maple_arange_64" : "maple_range_64";
  const auto pivots = structs_.types.member(type, "pivot"), slots = structs_.types.member(type, "slot");
  if (!pivots || !slots || depth == deepest || areas.size() >= max_areas ||
      !structs_.memory.read(entry / sizeof node * sizeof node,
                            {reinterpret_cast<std::uint8_t*>(node.data()), sizeof node}))
    return;
  const std::size_t count = structs_.types.size_of(slots->type) / sizeof(Address);
  for (std::size_t i = 0; i < count; ++i) {
    const Address pivot = i + 1 < count ? node.at(pivots->offset / sizeof(Address) + i) : last,
                  slot = node.at(slots->offset / sizeof(Address) + i);
    const bool is_last = pivot >= last || (pivot == 0 && i > 0);
    if (lf_is_kernel_address(slot))
      kind == leaf ? areas.push_back(slot) : add_areas_below(slot, is_last ? last : pivot, depth + 1, areas);
    if (is_last) break;
  }
}

std::vector<Address> UserMemory::areas_of(Address mm) const {
  std::vector<Address> areas;
  if (const Address root = structs_.read(mm, "mm_struct", "mm_mt.ma_root"))
    add_areas_below(root, ~Address{0}, 0, areas);
  // Before 6.1 they are a list.
  for (Address area = structs_.read(mm, "mm_struct", "mmap"); area != 0 && areas.size() < max_areas;
       area = structs_.read(area, "vm_area_struct", "vm_next"))
    areas.push_back(area);
  return areas;
}

bool UserMemory::is_mmap_lock_contended(Address mm) const {
  return (structs_.read(mm, "mm_struct", "mmap_lock.count") & (LF_RWSEM_WRITER | LF_RWSEM_WAITERS)) != 0 ||
         structs_.read(mm, "mm_struct", "mmap_lock.rwbase.rtmutex.owner") != 0;
}

void UserMemory::describe_file(Address file, UserMapping& mapping) const {
  constexpr int minor_bits = 20;
  const auto path_at = [&](std::string_view type, std::string_view path) {
    return std::pair(
        structs_.container_of(structs_.read(file, type, formatted("{}.mnt", path)), "mount", "mnt"),
        structs_.read(file, type, formatted("{}.dentry", path)));
  };
  auto [mount, dentry] = path_at("file", "f_path");
  // Since 6.7 a file of overlayfs is mapped from its layer's private mount, with the user's path beside it.
  if (const auto [outer_mount, outer] = path_at("backing_file", "user_path");
      structs_.read<std::int64_t>(mount, "mount", "mnt_ns") == -EINVAL &&
      structs_.read(structs_.read(outer, "dentry", "d_sb"), "super_block", "s_magic") ==
          OVERLAYFS_SUPER_MAGIC)
    std::tie(mount, dentry) = std::pair(outer_mount, outer);

  const Address inode = structs_.read(dentry, "dentry", "d_inode");
  const auto device =
      structs_.read<std::uint32_t>(structs_.read(inode, "inode", "i_sb"), "super_block", "s_dev");
  mapping.device_major = device >> minor_bits;
  mapping.device_minor = device % (1 << minor_bits);
  mapping.inode = structs_.read(inode, "inode", "i_ino");
  // 6.6 and 6.11 each renamed that time.
  for (const std::string_view changed : {"i_ctime.tv_nsec", "__i_ctime.tv_nsec", "i_ctime_nsec"})
    mapping.file_version |= structs_.read<std::uint32_t>(inode, "inode", changed);
  mapping.file_version |= std::uint64_t{structs_.read<std::uint32_t>(inode, "inode", "i_generation")} << 32;

  // A memfd and the like have only a name.
  const auto path = paths_.as_in_proc(mount, dentry);
  mapping.path = path ? *path
                      : "/" + structs_.text_at(structs_.read(dentry, "dentry", "d_name.name"),
                                               structs_.read<std::uint8_t>(dentry, "dentry", "d_name.len"));
  if (!path || paths_.is_deleted(dentry)) mapping.path += " (deleted)";
}

std::vector<UserMapping> UserMemory::code_of(Address mm) const {
  constexpr Address executable = 4;
  std::vector<UserMapping> code;
  for (const Address area : areas_of(mm)) {
    const auto member = [&](std::string_view name) { return structs_.read(area, "vm_area_struct", name); };
    if ((member("vm_flags") & executable) == 0) continue;
    UserMapping mapping{member("vm_start"), member("vm_end")};
    const Address file = member("vm_file");
    if (file != 0) {
      mapping.file_offset = member("vm_pgoff") * LF_PAGE_SIZE;
      describe_file(file, mapping);
    } else if (mapping.start == structs_.read(mm, "mm_struct", "context.vdso")) {
      mapping.path = "[vdso]";
    }
    // A deleted library can be opened only through /proc/PID/map_files, which takes mmap_lock.
    const bool is_out_of_reach = mapping.path.ends_with(" (deleted)") &&
                                 file != structs_.read(mm, "mm_struct", "exe_file") &&
                                 is_mmap_lock_contended(mm);
    if (member("vm_mm") == mm && mapping.start < mapping.end && !is_out_of_reach)
      code.push_back(std::move(mapping));
  }
  return code;
}

Address UserMemory::inode_of(Address area) const {
  return structs_.read(structs_.read(area, "vm_area_struct", "vm_file"), "file", "f_inode");
}

Address UserMemory::inode_at(Address mm, Address address) const {
  const std::vector<Address> areas = areas_of(mm);
  const auto area = std::ranges::upper_bound(
      areas, address, {}, [this](Address each) { return structs_.read(each, "vm_area_struct", "vm_end"); });
  return area != areas.end() ? inode_of(*area) : 0;
}

bool UserMemory::maps_inode(Address mm, Address inode) const {
  return std::ranges::any_of(areas_of(mm), [&](Address area) { return inode_of(area) == inode; });
}

}  // namespace lockfilter
